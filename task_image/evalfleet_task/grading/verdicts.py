"""Finding the judge's reply to each of a model's."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from evalfleet_api.hashing import digest
from evalfleet_store.plans import PlannedRow, Refusal
from evalfleet_store.requests import Answer, Failure, Generated, Prompt
from evalfleet_store.results import why_unanswered

NO_VERDICT_REMEDY = "say in scorer.prompt how it should end, raise its maxTokens, or use another judge"


def case_of(model: str, row: PlannedRow, reply: Generated) -> str:
    """With the text, so that a verdict can never pass to another reply."""
    return digest([model, row.index, row.repeat, reply.text])[:32]


@dataclass(frozen=True)
class Hearing:
    # None if the judge was never asked.
    prompt: Prompt | None
    # The judge's reply, or why there is none.
    reply: Generated | Refusal


class Verdicts:
    def __init__(
        self,
        judge: str,
        rows: Iterable[PlannedRow],
        answers: Mapping[str, Answer],
        failures: Mapping[str, Failure],
    ) -> None:
        self.judge = judge
        self._rows = {row.inputs["case"]: row for row in rows}
        self._answers = answers
        self._failures = failures

    def on(self, model: str, row: PlannedRow, reply: Generated) -> Hearing:
        asked = self._rows.get(case_of(model, row, reply))
        if asked is None:
            return Hearing(None, ("error", "the reply came after the judge's work was planned"))
        if refusal := why_unanswered(asked, self._answers, self._failures):
            return Hearing(asked.prompt, refusal)
        verdict = self._answers[asked.keys[0]]
        assert isinstance(verdict, Generated)
        return Hearing(asked.prompt, verdict)
