"""From a row and its replies to a line of `results/<model>/<dataset>.jsonl`."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from evalfleet_api.datasets import Dataset
from evalfleet_api.metrics import by_name
from evalfleet_api.text import quote
from evalfleet_store.plans import PlannedPair, PlannedRow, Refusal
from evalfleet_store.requests import Answer, Failure, Generated, Likelihood, prompt_text
from evalfleet_store.results import why_unanswered
from evalfleet_store.rows import Exchange, ResultRow
from evalfleet_task.grading.doubts import standing_doubt
from evalfleet_task.grading.scores import score_fields
from evalfleet_task.grading.verdicts import NO_VERDICT_REMEDY, Verdicts
from evalfleet_task.scorers import Grade, Reference, TextScorer, patterns
from evalfleet_task.scorers.judge import JudgeScorer
from evalfleet_task.scorers.kinds import scorer_of
from evalfleet_task.scorers.ranking import LikelihoodScorer

Fields = dict[str, Any]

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
        self.declared = by_name(self._scorer.metrics)
        self._pair = pair
        self._answers = answers
        self._failures = failures
        self._verdicts = verdicts
        self._model = pair.model

    def warnings(self) -> list[str]:
        return self._scorer.warnings()

    def close(self) -> None:
        self._scorer.close()

    def lines(self, rows: Iterable[PlannedRow]) -> Iterator[ResultRow]:
        workers = self._scorer.workers if isinstance(self._scorer, TextScorer) else 1
        if workers == 1:
            # Not `map`, which would take a scorer's StopIteration for the end of the rows.
            for row in rows:
                yield self._line(row)
            return
        pool = ThreadPoolExecutor(workers)
        try:
            begun: deque[Future[ResultRow]] = deque()
            for row in rows:
                begun.append(pool.submit(self._line, row))
                while begun and (len(begun) > _ROWS_AHEAD or begun[0].done()):
                    yield begun.popleft().result()
            while begun:
                yield begun.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _line(self, row: PlannedRow) -> ResultRow:
        return ResultRow(gold=row.gold, **self._fields(row))

    def _fields(self, row: PlannedRow) -> Fields:
        line: Fields = {"index": row.index, "id": row.id, "subset": row.subset, "repeat": row.repeat}
        line["prompt"] = prompt_text(row.prompt)
        where_they_apply = {
            "messages": not isinstance(row.prompt, str) and row.prompt,
            "choices": row.choices,
            "dropped_shots": row.dropped_shots,
            "also_right": row.also_right,
        }
        line |= {name: value for name, value in where_they_apply.items() if value}
        if refusal := why_unanswered(row, self._answers, self._failures):
            return line | self._scored(row, refusal)
        replies = [self._answers[key] for key in row.keys]
        if isinstance(self._scorer, LikelihoodScorer):
            return line | _served_as(replies) | self._rank(self._scorer, row, replies)
        assert isinstance(replies[0], Generated)
        return line | _reply_fields(replies[0]) | self._read(row, replies[0])

    def _read(self, row: PlannedRow, reply: Generated) -> Fields:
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
        is_open = is_open and all(metric.is_credit for metric in self.declared.values())
        doubt = is_open and standing_doubt(reply.text, grade, lambda text: read(text).extracted, row.question)
        if doubt:
            grade = Grade(None, {}, {"answer": str(grade.extracted), "doubt": doubt}, grade.span)
        return self._scored(row, grade, cut_off=cut_off)

    def _judge(self, verdicts: Verdicts, row: PlannedRow, reply: Generated) -> Fields:
        assert isinstance(self._scorer, JudgeScorer)
        if not reply.text.strip():
            return self._scored(row, Grade(None, {}), cut_off=reply.finish_reason == "length")
        hearing = verdicts.on(self._model, row, reply)
        judge: Fields = {
            "model": verdicts.judge,
            "prompt": hearing.prompt and prompt_text(hearing.prompt),
        }
        if isinstance(hearing.reply, Generated):
            judge |= _reply_fields(hearing.reply)
            if grade := self._scorer.grade(hearing.reply):
                line = self._scored(row, replace(grade, span=None), cut_off=False)
                return line | {"judge": Exchange(**judge, span=grade.span)}
            cut = " before maxTokens" if hearing.reply.finish_reason == "length" else ""
            remedy = f"continue the experiment to ask again, or {NO_VERDICT_REMEDY}"
            refusal: Refusal = ("error", f"it gave no verdict{cut}: {quote(hearing.reply.text)}; {remedy}")
        else:
            refusal = hearing.reply
        return self._scored(row, (refusal[0], f"judge {verdicts.judge}: {refusal[1]}")) | {
            "judge": Exchange(**judge)
        }

    def _rank(self, scorer: LikelihoodScorer, row: PlannedRow, replies: Sequence[Answer]) -> Fields:
        scored = [reply for reply in replies if isinstance(reply, Likelihood)]
        return {
            "log_likelihoods": [reply.log_likelihood for reply in scored],
            "greedy": [reply.greedy for reply in scored],
            "finish_reason": None,
            "usage": {
                "promptTokens": scored[0].prompt_tokens,
                "outputTokens": sum(reply.output_tokens for reply in scored),
            },
        } | self._scored(row, scorer.grade(scored, reference_of(row), self._pair.metrics[0]), cut_off=False)

    def _scored(self, row: PlannedRow, result: Grade | Refusal, *, cut_off: bool = False) -> Fields:
        return score_fields(
            result,
            self._pair,
            self.declared,
            author=type(self._scorer).__name__,
            index=row.index,
            cut_off=cut_off,
            weights=self._scorer.weights(reference_of(row)),
        )


def _reply_fields(reply: Generated) -> Fields:
    usage = {"promptTokens": reply.prompt_tokens, "outputTokens": reply.output_tokens}
    fields: Fields = {"output": reply.text, "finish_reason": reply.finish_reason, "usage": usage}
    if reply.reasoning is not None:
        fields["reasoning"] = reply.reasoning
    rare = {
        "tool_calls": reply.tool_calls,
        "dropped_settings": reply.dropped,
        "unmarked": bool(reply.unmarked),
    }
    return fields | {name: value for name, value in rare.items() if value} | _served_as([reply])


def _served_as(replies: Iterable[Answer]) -> Fields:
    names = sorted({reply.served_as for reply in replies if reply.served_as})
    return {"served_as": names} if names else {}
