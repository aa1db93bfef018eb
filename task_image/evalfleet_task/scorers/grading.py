"""One grade for one answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import assert_never

from evalfleet_api.datasets import Scorer
from evalfleet_task.scorers import numbers, options
from evalfleet_task.scorers.letters import LETTERS


@dataclass(frozen=True, slots=True)
class Grade:
    # None when no answer could be read.
    extracted: str | None
    # Each 0 or 1. The primary metric comes first.
    scores: dict[str, float]


def grade_text(scorer: Scorer, output: str, gold: str, choices: Sequence[str]) -> Grade:
    """Grade a generated reply. `gold` is an `Example.gold`."""
    match scorer.type:
        case "Exact":
            text, gold = output.strip(), gold.strip()
            same = text.casefold() == gold.casefold() if scorer.ignore_case else text == gold
            return _grade(text or None, same)
        case "Number":
            expected = numbers.read_gold(gold)
            if expected is None:
                raise ValueError(f"the right answer {gold[:80]!r} is not a number")
            found = numbers.read_number(output)
            return _grade(None, False) if found is None else _grade(str(found), found.equals(expected))
        case "Option":
            letter = options.read_option(output, choices)
            return _grade(letter, letter == gold)
        case _:
            assert_never(scorer.type)


def grade_ranking(log_likelihoods: Sequence[float], choices: Sequence[str], gold_choice: int) -> Grade:
    """Grade the likeliest choice, and the likeliest per character. The first choice wins a tie."""
    per_character = [
        value / max(len(choice), 1) for value, choice in zip(log_likelihoods, choices, strict=True)
    ]
    # Otherwise a model that overflowed would pick A everywhere, and score as chance does.
    if any(map(math.isnan, log_likelihoods)) or not math.isfinite(max(log_likelihoods)):
        return Grade(None, {"accuracy": 0, "accuracy_norm": 0})
    best, best_per_character = _first_highest(log_likelihoods), _first_highest(per_character)
    return Grade(
        LETTERS[best],
        {"accuracy": int(best == gold_choice), "accuracy_norm": int(best_per_character == gold_choice)},
    )


def _grade(extracted: str | None, correct: bool) -> Grade:
    return Grade(extracted, {"accuracy": int(correct and extracted is not None)})


def _first_highest(values: Sequence[float]) -> int:
    return max(range(len(values)), key=values.__getitem__)
