"""The second round's plan: what each judge is asked about the models' replies."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from evalfleet_api.datasets import Dataset
from evalfleet_api.metrics import by_name
from evalfleet_api.models import Generation
from evalfleet_store.experiment import Pair
from evalfleet_store.keys import asked_again
from evalfleet_store.plans import PlannedRow
from evalfleet_store.requests import Answer, Generated, GenerationRequest
from evalfleet_task.datasets import Example, Loaded
from evalfleet_task.grading.lines import reference_of
from evalfleet_task.grading.verdicts import NO_VERDICT_REMEDY, case_of
from evalfleet_task.models import thinking
from evalfleet_task.models.base import Prompter
from evalfleet_task.planning.pairs import Asking, Line
from evalfleet_task.planning.planner import Planner
from evalfleet_task.planning.prompts import judge_defaults
from evalfleet_task.planning.reuse import KnownAnswers
from evalfleet_task.scorers.judge import JudgeScorer

# A judge may never change its reply, and the run must be able to end.
MAX_ASKINGS = 3


def cases(
    scorer: JudgeScorer, model: str, rows: Iterable[PlannedRow], answers: Mapping[str, Answer]
) -> Iterator[Example]:
    """One for each reply. An empty one needs no judge."""
    for row in rows:
        reply = answers.get(row.keys[0]) if row.keys else None
        if isinstance(reply, Generated) and reply.text.strip():
            origin = f"the judge's question on row {row.index} of {model}"
            question = scorer.question(reply.text, reference_of(row), origin)
            inputs = {"model": model, "case": case_of(model, row, reply)}
            yield Example(row.index, row.id, origin, None, (), question, (), row.gold, inputs=inputs)


def as_dataset(judged: Dataset, scorer: JudgeScorer, examples: list[Example]) -> Loaded:
    """The judged dataset's own generation settings and repeats are not the judge's."""
    dataset = Dataset(name=judged.name, path=judged.name, scorer=judged.scorer)
    return Loaded(dataset, None, scorer, list(by_name(scorer.metrics)), examples)


class JudgingPlanner(Planner):
    """Its models are the judges. A stored reply that holds no verdict is asked for again, under a new key."""

    def _defaults(self, dataset: Dataset, prompter: Prompter) -> Generation | None:
        return judge_defaults(prompter.window)

    def _lines(self, asking: Asking, known: KnownAnswers) -> Iterator[Line]:
        scorer = self._loaded[asking.dataset.name].scorer
        assert isinstance(scorer, JudgeScorer)
        # An endpoint may reply otherwise next time, even at temperature 0.
        askings = MAX_ASKINGS if asking.model.open_ai or asking.settings["temperature"] else 1
        stored = known.replies_for(Pair(asking.model.name, asking.dataset.name))
        # By model, or a judge that samples would give one's verdicts to another that is put before it.
        for _, examples in groupby(
            self._loaded[asking.dataset.name].examples, lambda case: case.inputs["model"]
        ):
            for line in asking.lines(list(examples)):
                yield _renewed(line, scorer, stored, askings, asking)


def _renewed(
    line: Line, scorer: JudgeScorer, stored: Mapping[str, Generated], askings: int, asking: Asking
) -> Line:
    if not line.requests:
        return line
    (request,) = line.requests
    assert isinstance(request, GenerationRequest)
    for _ in range(askings):
        reply = stored.get(request.key)
        reply = reply and thinking.reread(request, reply, asking.model, asking.prompter.pin)
        if reply is None or scorer.grade(reply) is not None:
            return Line(replace(line.row, keys=[request.key]), line.rendered, [request])
        request = asked_again(request)
    why = f"it gave no verdict, and is not asked again; {NO_VERDICT_REMEDY}"
    return Line(replace(line.row, keys=[], refusal=("rejected", why)))
