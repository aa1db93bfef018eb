"""From a row and its replies to a line of `results/<model>/<dataset>.jsonl`."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import PermanentError
from evalfleet_api.text import quote
from evalfleet_store.plans import PlannedPair, PlannedRow, Refusal
from evalfleet_store.requests import Answer, Failure, Generated, Likelihood, prompt_text
from evalfleet_store.results import why_unanswered
from evalfleet_task.grading.aggregation import line_metrics
from evalfleet_task.grading.doubts import standing_doubt
from evalfleet_task.grading.verdicts import NO_VERDICT_REMEDY, Verdicts
from evalfleet_task.scorers import Grade, Reference, TextScorer, patterns
from evalfleet_task.scorers.judge import JudgeScorer
from evalfleet_task.scorers.kinds import scorer_of
from evalfleet_task.scorers.ranking import LikelihoodScorer

ResultLine = dict[str, Any]

# So that one slow program does not leave the other workers idle.
_ROWS_AHEAD = 256


def reference_of(row: PlannedRow) -> Reference:
    return Reference(row.gold, row.choices, row.also_right, row.inputs, row.question)


class Grader:
    def __init__(
        self,
        dataset: Dataset,
        pair: PlannedPair,
        answers: Mapping[str, Answer],
        failures: Mapping[str, Failure],
        verdicts: Verdicts | None = None,
    ) -> None:
        self._scorer = scorer_of(dataset)
        self._scorer.require_ready()
        self._metrics = line_metrics(pair.metrics)
        self._answers = answers
        self._failures = failures
        self._verdicts = verdicts
        self._model = pair.model

    def warnings(self) -> list[str]:
        return self._scorer.warnings()

    def close(self) -> None:
        self._scorer.close()

    def lines(self, rows: Iterable[PlannedRow]) -> Iterator[ResultLine]:
        workers = self._scorer.workers if isinstance(self._scorer, TextScorer) else 1
        if workers == 1:
            # Not `map`, which would take a scorer's StopIteration for the end of the rows.
            for row in rows:
                yield self._line(row)
            return
        pool = ThreadPoolExecutor(workers)
        try:
            begun: deque[Future[ResultLine]] = deque()
            for row in rows:
                begun.append(pool.submit(self._line, row))
                while begun and (len(begun) > _ROWS_AHEAD or begun[0].done()):
                    yield begun.popleft().result()
            while begun:
                yield begun.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _line(self, row: PlannedRow) -> ResultLine:
        line: ResultLine = {"index": row.index, "id": row.id, "subset": row.subset, "repeat": row.repeat}
        line["prompt"] = prompt_text(row.prompt)
        where_they_apply = {
            "messages": not isinstance(row.prompt, str) and row.prompt,
            "choices": row.choices,
            "droppedShots": row.dropped_shots,
            "alsoRight": row.also_right,
            "weights": _plain(self._scorer.weights(reference_of(row))),
        }
        line |= {name: value for name, value in where_they_apply.items() if value}
        if refusal := why_unanswered(row, self._answers, self._failures):
            reply = "logLikelihoods" if isinstance(self._scorer, LikelihoodScorer) else "output"
            return line | {reply: None, "finishReason": None, "usage": None} | self._ungraded(row, refusal)
        replies = [self._answers[key] for key in row.keys]
        if isinstance(self._scorer, LikelihoodScorer):
            return line | _served_as(replies) | self._rank(self._scorer, row, replies)
        assert isinstance(replies[0], Generated)
        return line | _reply_fields(replies[0]) | self._read(row, replies[0])

    def _read(self, row: PlannedRow, reply: Generated) -> ResultLine:
        scorer = self._scorer
        if self._verdicts is not None:
            return self._judge(self._verdicts, row, reply)
        assert isinstance(scorer, TextScorer)
        cut_off = reply.finish_reason == "length"
        by_scorer = scorer.grade_cut_off if cut_off and scorer.settings.pattern is None else scorer.grade

        def read(output: str) -> Grade:
            part = patterns.locate(scorer.settings, output, row.question)
            if part is None:
                return scorer.unparsed()
            grade = by_scorer(output[slice(*part)], reference_of(row))
            if grade.span:
                return replace(grade, span=(part[0] + grade.span[0], part[0] + grade.span[1]))
            return replace(grade, span=part) if scorer.settings.pattern else grade

        grade = read(reply.text)
        is_open = cut_off and scorer.needs_answer and grade.extracted is not None
        doubt = is_open and standing_doubt(reply.text, grade, lambda text: read(text).extracted, row.question)
        if doubt:
            grade = Grade(None, {}, {"answer": str(grade.extracted), "doubt": doubt}, grade.span)
        return self._graded(row, grade, cut_off=cut_off)

    def _judge(self, verdicts: Verdicts, row: PlannedRow, reply: Generated) -> ResultLine:
        assert isinstance(self._scorer, JudgeScorer)
        if not reply.text.strip():
            return self._graded(row, Grade(None, {}), cut_off=reply.finish_reason == "length")
        hearing = verdicts.on(self._model, row, reply)
        judge: ResultLine = {
            "model": verdicts.judge,
            "prompt": hearing.prompt and prompt_text(hearing.prompt),
        }
        if isinstance(hearing.reply, Generated):
            judge |= _reply_fields(hearing.reply)
            if grade := self._scorer.grade(hearing.reply):
                line = self._graded(row, replace(grade, span=None), cut_off=False)
                return line | {"judge": judge | {"span": _plain(grade.span)}}
            cut = " before maxTokens" if hearing.reply.finish_reason == "length" else ""
            remedy = f"continue the experiment to ask again, or {NO_VERDICT_REMEDY}"
            refusal: Refusal = ("error", f"it gave no verdict{cut}: {quote(hearing.reply.text)}; {remedy}")
        else:
            refusal = hearing.reply
        return self._ungraded(row, (refusal[0], f"judge {verdicts.judge}: {refusal[1]}")) | {"judge": judge}

    def _rank(self, scorer: LikelihoodScorer, row: PlannedRow, replies: Sequence[Answer]) -> ResultLine:
        scored = [reply for reply in replies if isinstance(reply, Likelihood)]
        return {
            "logLikelihoods": [reply.log_likelihood for reply in scored],
            "greedy": [reply.greedy for reply in scored],
            "finishReason": None,
            "usage": {
                "promptTokens": scored[0].prompt_tokens,
                "outputTokens": sum(reply.output_tokens for reply in scored),
            },
        } | self._graded(row, scorer.grade(scored, reference_of(row), self._metrics[0]), cut_off=False)

    def _graded(self, row: PlannedRow, grade: Grade, *, cut_off: bool) -> ResultLine:
        scores = {metric: self._checked(row, grade, metric) for metric in self._metrics}
        if grade.extracted is None:
            outcome = "truncated" if cut_off else "unparsed"
        elif self._scorer.is_graded:
            outcome = "scored"
        else:
            outcome = "correct" if scores[self._metrics[0]] == 1 else "wrong"
        line = {"extracted": _plain(grade.extracted), "gold": row.gold, "outcome": outcome, "scores": scores}
        more = {"span": grade.span, "details": grade.details}
        return line | {name: _plain(value) for name, value in more.items() if value}

    def _checked(self, row: PlannedRow, grade: Grade, metric: str) -> float:
        """Another package's scorer may give percentages, or nothing."""
        value = 0 if grade.extracted is None else _plain(grade.scores.get(metric))
        if not isinstance(value, int | float) or not 0 <= value <= 1:
            scorer = type(self._scorer).__name__
            raise PermanentError(
                f"{scorer} gave {metric} {value!r} on row {row.index}; it must be from 0 to 1"
            )
        return int(value) if value in (0, 1) else value

    def _ungraded(self, row: PlannedRow, refusal: Refusal) -> ResultLine:
        kind, words = refusal
        scores = dict.fromkeys(self._metrics, 0 if kind == "rejected" else None)
        return {"extracted": None, "gold": row.gold, "outcome": kind, "scores": scores, "error": words}


def _plain(value: Any) -> Any:
    """With the numbers and arrays of NumPy or torch as Python's own."""
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Decimal | Fraction):
        return float(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _reply_fields(reply: Generated) -> ResultLine:
    usage = {"promptTokens": reply.prompt_tokens, "outputTokens": reply.output_tokens}
    fields: ResultLine = {"output": reply.text, "finishReason": reply.finish_reason, "usage": usage}
    if reply.reasoning is not None:
        fields["reasoning"] = reply.reasoning
    rare = {"toolCalls": reply.tool_calls, "droppedSettings": reply.dropped, "unmarked": bool(reply.unmarked)}
    return fields | {name: value for name, value in rare.items() if value} | _served_as([reply])


def _served_as(replies: Iterable[Answer]) -> ResultLine:
    names = sorted({reply.served_as for reply in replies if reply.served_as})
    return {"servedAs": names} if names else {}
