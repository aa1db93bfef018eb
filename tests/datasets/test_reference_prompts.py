"""Templates in the manifest's own fields give lm-evaluation-harness's prompts, to the character."""

import pytest

from support.shared import read_jsonl, shared_file


def plain_prompt(example):
    turns = [f"{shot.prompt} {shot.answer}" for shot in example.shots]
    return "\n\n".join(filter(None, [example.system, *turns, example.prompt]))


def assert_same_rankings(examples, file):
    assert [
        (plain_prompt(e), [f" {choice}" for choice in e.choices], "ABCDE".index(e.gold)) for e in examples
    ] == [(row["context"], row["continuations"], row["gold"]) for row in read_jsonl(shared_file(file))]


def test_arc_easy(load):
    examples = load(
        None,
        path=str(shared_file("data/arc_easy/test.jsonl")),
        limit=100,
        method="LogLikelihood",
        prompt="Question: {{ question }}\nAnswer:",
        choicesFrom="choices.text",
        answer="{{ answerKey }}",
    )
    assert_same_rankings(examples, "reference/arc_easy_0shot.jsonl")


def test_mmlu(load):
    folder = shared_file("data/mmlu/high_school_geography")
    examples = load(
        None,
        path=str(folder / "test.jsonl"),
        limit=40,
        method="LogLikelihood",
        system="The following are multiple choice questions (with answers) about "
        "{{ subject | replace('_', ' ') }}.",
        prompt="{{ question | trim }}\n"
        "{% for choice in choices %}{{ letters[loop.index0] }}. {{ choice }}\n{% endfor %}Answer:",
        choices=["A", "B", "C", "D"],
        answer="{{ answer }}",
        fewShot={"count": 5, "path": str(folder / "dev.jsonl")},
    )
    assert_same_rankings(examples, "reference/mmlu_5shot.jsonl")


@pytest.mark.parametrize(("file", "count"), [("gsm8k_5shot_greedy", 5), ("gpt2_gsm8k_3shot_greedy", 3)])
def test_gsm8k(load, file, count):
    reference = read_jsonl(shared_file(f"reference/{file}.jsonl"))
    examples = load(
        None,
        path=str(shared_file("data/gsm8k/test.jsonl")),
        limit=len(reference),
        prompt="Question: {{ question }}\nAnswer:",
        answer="{{ answer }}",
        scorer={"type": "Number"},
        fewShot={"count": count, "path": str(shared_file("data/gsm8k/train.jsonl"))},
    )
    assert [plain_prompt(example) for example in examples] == [row["prompt"] for row in reference]
