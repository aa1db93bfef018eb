"""Replies with the grade that a careful reader gives them.

Those in `replies.jsonl` are model-labelled, and most were written with no sight of the reader's rules. A case
with `missed` is one that the reader is known to get wrong, and says how.
"""

from collections import defaultdict
from pathlib import Path

import pytest

from support.endpoint import completion
from support.manifests import served
from support.replies import outcome_of
from support.shared import read_jsonl, shared_file, write_jsonl

BY_KIND = defaultdict(list)
for case in read_jsonl(Path(__file__).with_name("replies.jsonl")):
    BY_KIND[case["kind"]].append(case)


def is_right(case, outcome):
    return outcome in (case["expected"], *case.get("accept", ()))


def marked(kind):
    is_slow = any(case["scorer"]["type"] in ("Math", "Code") for case in BY_KIND[kind])
    return pytest.param(kind, marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize("kind", [marked(kind) for kind in BY_KIND])
def test_each_reply_gets_its_grade(kind):
    found = [(case, outcome_of(case)) for case in BY_KIND[kind]]
    missed = [(case.get("judge", case["output"]), got) for case, got in found if not is_right(case, got)]
    known = [(case.get("judge", case["output"]), case["missed"]) for case, _ in found if "missed" in case]
    assert missed == known


def test_no_known_miss_credits_a_wrong_reply():
    assert "correct" not in {case.get("missed") for cases in BY_KIND.values() for case in cases}


@pytest.mark.slow
def test_published_replies_get_their_publishers_grades():
    cases = [
        case
        for name in ("mmlu_pro", "zeroeval")
        for case in read_jsonl(shared_file(f"cases/published_{name}.jsonl"))
    ]
    others = [
        (case["gold"], case["expected"], got) for case in cases if not is_right(case, got := outcome_of(case))
    ]
    assert len(cases) == 400
    assert others == [
        # Six different answers in a row, of which the publisher takes the first.
        ("B", "correct", "unparsed"),
        # It ends "the most likely underlying cause ... is (A)", in which the publisher finds no answer.
        ("A", "wrong", "correct"),
        # Its answer is "2, -1".
        ("2", "correct", "wrong"),
    ]


@pytest.mark.slow
def test_the_shared_cases_get_their_grades_in_a_whole_run(stages, endpoint):
    """With thinking, cut-off replies, judges and programs. Cases with one scorer are one dataset."""
    cases = [case for case in read_jsonl(shared_file("cases/replies.jsonl")) if case["scorer"]]
    groups = defaultdict(list)
    for number, case in enumerate(cases):
        row = {"asked": f"{case.get('question', '')} (case {number})", "right": case["gold"]}
        row |= {"options": case.get("choices"), **case.get("row", {})}
        groups[str(case["scorer"])].append((case, row))

    def script(body):
        case = cases[int(body["messages"][-1]["content"].partition("(case ")[2].partition(")")[0])]
        return (
            case["judge"]
            if body["model"] == "referee"
            else completion(case["output"], case.get("finish", "stop"))
        )

    endpoint.script, datasets = script, []
    for number, group in enumerate(groups.values()):
        write_jsonl(stages.root / f"{number}.jsonl", [row for _, row in group])
        first = group[0][0]
        dataset = {
            "name": f"d{number}",
            "path": f"{number}.jsonl",
            "prompt": "{{ asked }}",
            "scorer": first["scorer"],
        }
        dataset |= {"answer": "{{ right }}"} if first["gold"] else {}
        datasets.append(
            dataset | ({"choicesFrom": "options", "answerIs": "Letter"} if first.get("choices") else {})
        )
    stages.run(models=[served(endpoint.url)], judges=[served(endpoint.url, "referee")], datasets=datasets)
    for dataset, group in zip(datasets, groups.values(), strict=True):
        for (case, _), row in zip(group, stages.rows(dataset=dataset["name"]), strict=True):
            assert is_right(case, row["outcome"]), row
            assert "rating" not in case or float(row["extracted"]) == case["rating"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["Number", "Math"])
def test_each_of_gsm8ks_solutions_is_read_as_its_last_line_as_a_reply_and_as_a_right_answer(kind):
    for row in read_jsonl(shared_file("data/gsm8k/test.jsonl")):
        solution, answer = row["answer"], row["answer"].rpartition("#### ")[2]
        for output, gold in ((solution, answer), (answer, solution)):
            case = {"scorer": {"type": kind}, "question": row["question"], "output": output, "gold": gold}
            assert outcome_of(case) == "correct", case


@pytest.mark.slow
def test_each_of_math_500s_solutions_is_read_as_its_box_as_a_reply_and_as_a_right_answer():
    for row in read_jsonl(shared_file("data/math500/test.jsonl")):
        for output, gold in (
            (row["solution"], row["answer"]),
            (rf"\boxed{{{row['answer']}}}", row["solution"]),
        ):
            case = {"scorer": {"type": "Math"}, "question": row["problem"], "output": output, "gold": gold}
            assert outcome_of(case) == "correct", case


def test_gpt_4s_published_judgments_give_their_ratings():
    scorer = {"type": "Judge", "judge": "referee", "scale": {"min": 1, "max": 10}}
    rows = read_jsonl(shared_file("data/mt-bench/model_judgment/gpt-4_single.jsonl"))
    outcomes = [
        outcome_of({"scorer": scorer, "judge": row["judgment"], "rating": row["score"]}) for row in rows
    ]
    assert outcomes == ["scored"] * 320
