import pytest

from support.shared import write_jsonl

ROWS = [{"q": f"{topic} {n}", "a": n, "topic": topic} for n in range(3) for topic in ("law", "art")]


def shots_of(examples):
    return {example.prompt: [shot.prompt for shot in example.shots] for example in examples}


def test_a_column_names_the_subset_and_limit_counts_in_each(load):
    examples = load(ROWS, subsetFrom="topic", limit=2, prompt="{{ subset }}: {{ a }}")
    assert [(example.index, example.id, example.subset, example.prompt) for example in examples] == [
        (0, "0", "law", "law: 0"),
        (1, "0", "art", "art: 0"),
        (2, "1", "law", "law: 1"),
        (3, "1", "art", "art: 1"),
    ]
    assert {example.subset for example in load(ROWS, subsetFrom="topic", subsets=["art"])} == {"art"}


@pytest.mark.parametrize("limit", [None, 1])
def test_examples_are_of_the_same_subset(load, limit):
    shots = shots_of(load(ROWS, subsetFrom="topic", limit=limit, fewShot={"count": 2}))
    assert (shots["law 0"], shots["art 0"]) == (["law 1", "law 2"], ["art 1", "art 2"])


def test_a_folder_has_a_split_for_each_subset(load, tmp_path):
    for topic in ("law", "art"):
        rows = [row for row in ROWS if row["topic"] == topic]
        write_jsonl(tmp_path / "exam" / topic / "val.jsonl", rows[:1])
        write_jsonl(tmp_path / "exam" / topic / "dev.jsonl", rows[1:])
    few_shot = {"count": 1, "split": "dev", "where": "a > 1 or subset == 'art'"}
    examples = load(None, path="exam", split="val", fewShot=few_shot)
    assert list(shots_of(examples).items()) == [("art 0", ["art 1"]), ("law 0", ["law 2"])]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"subsetFrom": "topic", "subsets": ["law", "lore"]}, "no row is of the subset 'lore'"),
        ({"subsetFrom": "kind"}, "line 1: subsetFrom: there is no column 'kind'"),
        ({"subsetFrom": "q[9:]"}, "line 1: subsetFrom: '' cannot name a subset"),
        ({"subsets": ["law", "art"]}, "2 are wanted, and the rows are not kept by subset"),
        ({"subsetFrom": "topic", "fewShot": {"count": 3}}, "has 2 other question(s), too few for 3"),
    ],
)
def test_a_mistake_is_refused(refusal, fields, expected):
    assert expected in refusal(ROWS, **fields)
