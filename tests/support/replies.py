"""Grades a case in the form of `tests/extraction/replies.jsonl`, without a run."""

import json
from functools import cache

from evalfleet_api.scorers import Scorer
from evalfleet_store.requests import Generated
from evalfleet_task.scorers import Reference
from evalfleet_task.scorers.kinds import open_scorer


@cache
def _scorer(settings):
    """One for all cases, as some start a process."""
    return open_scorer(Scorer.model_validate_json(settings))


def grade_of(case):
    scorer = _scorer(json.dumps(case["scorer"]))
    if "judge" in case:
        return scorer.grade(Generated("", case["judge"], "stop", None, None))
    given = {"question": case.get("question", ""), "inputs": case.get("row", {})}
    reference = scorer.prepare(Reference(case["gold"], case.get("choices", ()), **given))
    return (scorer.grade_cut_off if case.get("finish") == "length" else scorer.grade)(
        case["output"], reference
    )


def outcome_of(case):
    grade = grade_of(case)
    if grade is None:
        return "error"
    if grade.extracted is None:
        return "truncated" if case.get("finish") == "length" else "unparsed"
    if "rating" in grade.scores:
        return "scored" if float(grade.extracted) == case.get("rating") else f"rated {grade.extracted}"
    return "correct" if grade.scores["accuracy"] == 1 else "wrong"
