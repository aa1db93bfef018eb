"""Scorers that compare a reply's text with the right answer."""

from evalfleet_task.scorers.base import Grade, Reference, TextScorer


class ExactScorer(TextScorer):
    takes_several_answers = True

    def grade(self, output: str, reference: Reference) -> Grade:
        text = output.strip()
        if not text:
            return self.unparsed()
        fold = str.casefold if self.settings.ignore_case else str
        return Grade(
            text, {"accuracy": int(any(fold(text) == fold(gold.strip()) for gold in reference.answers))}
        )
