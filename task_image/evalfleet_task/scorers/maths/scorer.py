"""The Math scorer. It compares by notation where that is enough, and otherwise with math-verify."""

from dataclasses import replace

from evalfleet_api.scorers import Scorer
from evalfleet_api.text import quote
from evalfleet_task.scorers.base import Grade, Reference, UnusableRowError
from evalfleet_task.scorers.maths import expressions, notation
from evalfleet_task.scorers.maths.expressions import Expressions
from evalfleet_task.scorers.maths.notation import Written
from evalfleet_task.scorers.maths.worker import Verdict, Worker
from evalfleet_task.scorers.reading import ReadingScorer

_WHY_UNPARSED: dict[Verdict, str] = {
    "unreadable": "it is no expression that can be read",
    "too costly": "it is beyond the limits on time and memory",
}


class MathScorer(ReadingScorer):
    takes_several_answers = True

    def __init__(self, settings: Scorer) -> None:
        super().__init__(settings)
        self._worker = Worker()

    def prepare(self, reference: Reference) -> Reference:
        gold, *others = map(self._short_form, reference.answers)
        return replace(reference, gold=gold, also_right=others)

    def _grade(self, output: str, reference: Reference, *, cut_off: bool) -> Grade:
        golds = [notation.read(gold) for gold in reference.answers]
        kind = Expressions(
            self.decimal_sign,
            may_be_words=any(gold.words for gold in golds),
            may_be_equation=any("=" in gold.value for gold in golds),
        )
        reading = self._read(output, kind, reference, cut_off=cut_off)
        if reading is None or reading.value is None:
            return self._unread(reading)
        return replace(self._graded(reading.value, golds), span=reading.span)

    def _graded(self, answer: str, golds: list[Written]) -> Grade:
        written, problem = notation.read(answer), None
        for gold in golds:
            verdict = self._compare(gold, written)
            if verdict == "equal":
                return Grade(answer, {"accuracy": 1})
            problem = problem or _WHY_UNPARSED.get(verdict)
        if problem:
            return replace(self.unparsed(), details={"answer": answer, "problem": problem})
        return Grade(answer, {"accuracy": 0})

    def close(self) -> None:
        self._worker.close()

    def _compare(self, gold: Written, answer: Written) -> Verdict:
        if (is_equal := notation.settles(gold, answer)) is not None:
            return "equal" if is_equal else "different"
        verdict = self._worker.compare(gold.value, answer.value)
        # 50% equals both 50 and a half, unless the other value is a percentage too.
        if verdict == "different" and gold.is_percent != answer.is_percent:
            return self._worker.compare(gold.as_share, answer.as_share)
        return verdict

    def _short_form(self, gold: str) -> str:
        short = self._read_gold(gold, expressions.in_gold)
        if short is None or not notation.read(short).value:
            raise UnusableRowError(
                f"the Math scorer finds no final answer in {quote(gold)}; give just the expression, of at "
                rf"most {expressions.MAX_ANSWER:,} characters, or put it in \boxed{{}}"
            )
        return short
