import json
import re
import subprocess
import sys

import pytest

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.work import Confinement
from evalfleet_store import confinement
from evalfleet_task.datasets.files import folders
from evalfleet_task.datasets.files.locations import find_files
from support.row_files import repository, write_folder


def configs(*names, splits=("test", "dev")):
    files = {name: [{"split": split, "path": f"{name}/{split}-*"} for split in splits] for name in names}
    return "configs: " + json.dumps([{"config_name": name, "data_files": files[name]} for name in names])


def shards(*stems):
    return [f"{stem}-00000-of-00001.parquet" for stem in stems]


HALVES = [f"data/test-0000{n}-of-00002.parquet" for n in (0, 1)]
BY_SUBJECT = repository(
    *shards("all/test", "all/dev", "art/test", "art/dev", "law/test", "law/dev"),
    card=configs("all", "art", "law"),
)


@pytest.fixture
def read(load, tmp_path):
    """The subset and the file of each row."""

    def read(files, **fields):
        write_folder(tmp_path / "data", files)
        return [(example.subset, example.prompt) for example in load(None, **{"path": "data"} | fields)]

    return read


@pytest.mark.parametrize(
    ("names", "fields", "expected"),
    [
        (["test.csv", "train.csv", "~$test.xlsx"], {}, [(None, "test.csv")]),
        (["test.csv", "dev.json", "validation.json"], {"split": "dev"}, [(None, "dev.json")]),
        (["b/test.xlsx", "a/test.csv.gz", "a/dev.csv"], {}, [("a", "a/test.csv.gz"), ("b", "b/test.xlsx")]),
        (["b.csv", "a.v2.jsonl.gz", "._a.csv"], {}, [("a.v2", "a.v2.jsonl.gz"), ("b", "b.csv")]),
        (["law.csv", "turing_test.csv"], {"subsets": ["turing_test"]}, [("turing_test", "turing_test.csv")]),
        (["test.csv", "a/test.csv"], {"subsets": ["a"]}, [("a", "a/test.csv")]),
        ([*reversed(HALVES), *shards("data/train")], {}, [(None, name) for name in HALVES]),
        (
            ["default/test/0000.csv", "default/test/0001.csv"],
            {},
            [(None, f"default/test/000{n}.csv") for n in (0, 1)],
        ),
    ],
)
def test_a_folder_holds_splits_and_subsets(read, names, fields, expected):
    assert read(repository(*names), **fields) == expected


@pytest.mark.parametrize(
    ("files", "fields", "expected"),
    [
        (
            repository("test.csv", "test.jsonl"),
            {},
            "the split 'test' could be any of 'test.csv', 'test.jsonl'",
        ),
        (repository("a.csv", "a/test.csv"), {}, "could be any of 'a/test.csv', 'a.csv'"),
        (repository("test.csv", *HALVES), {}, "could be any of"),
        (repository("test-2023.csv", "test-2024.csv"), {}, "could be any of"),
        (repository(HALVES[0]), {}, "'data/test' is in 2 shard(s), but 1 of that set"),
        (
            repository("train.csv", "valid.csv"),
            {},
            "no 'test.jsonl' or the like, only 'train.csv', 'valid.csv'",
        ),
        (repository("a/test.csv"), {"subsets": ["b"]}, "there is no 'b/test.jsonl'"),
        (repository("a.csv") | {"b.xls": b"x"}, {}, "data/b.xls: path: this kind of spreadsheet"),
        (BY_SUBJECT, {}, "it has the configs 'all', 'art', 'law'; name those to score in subsets"),
        (BY_SUBJECT, {"subsets": ["lore"]}, "there is no config 'lore'; use one of 'all', 'art', 'law'"),
        (BY_SUBJECT, {"subsets": ["art"], "split": "val"}, "has no split 'val'; use 'test', 'dev'"),
        (repository(card=configs("a")), {}, "README.md names 'a/test-*', but no file of rows matches"),
        (repository("a/test-0.csv", "a/test-0.json", card=configs("a")), {}, "could be any of"),
        (repository(*shards("data/test"), *HALVES, card=configs("data")), {}, "keep exactly one whole set"),
        (
            repository("test.csv", card="configs: [{data_files: x}]"),
            {},
            "configs in README.md cannot be read",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_folder_that_is_ambiguous_or_not_whole_is_refused(read, files, fields, expected):
    with pytest.raises(InvalidInputError, match=re.escape(expected)):
        read(files, **fields)


@pytest.mark.parametrize(
    ("files", "fields"),
    [
        ({}, {"split": "../secret/test"}),
        ({}, {"subsets": ["../secret"]}),
        (repository(card="configs: [{config_name: a, data_files: ../secret/test.csv}]"), {"split": "train"}),
        (repository(card="configs: [{config_name: a, data_dir: ../secret}]"), {}),
    ],
)
def test_no_name_leads_out_of_the_folder(read, tmp_path, files, fields):
    write_folder(tmp_path, repository("secret/test.csv"))
    with pytest.raises(InvalidInputError, match=r"there is no|no file of rows matches"):
        read(repository("train.csv") | files, **fields)


@pytest.mark.parametrize("link", ["b", "b.csv", "README.md"])
def test_a_link_is_followed_unless_it_leaves_a_bridges_folders(read, tmp_path, link):
    secret = write_folder(tmp_path / "secret", repository("test.csv"))
    data = write_folder(tmp_path / "data", repository("a.csv"))
    (data / link).symlink_to(secret if link == "b" else secret / "test.csv")
    (data / "loop").symlink_to(data)
    assert read({}) == [("a", "a.csv")] + ([] if link == "README.md" else [("b", "test.csv")])
    confinement.confine(Confinement(directories=[str(data.resolve())]))
    with pytest.raises(InvalidInputError, match="leads outside what the bridge offers"):
        read({})


def test_the_files_of_a_folder_are_limited(read, monkeypatch):
    monkeypatch.setattr(folders, "MAX_FILES", 1)
    with pytest.raises(InvalidInputError, match="more than 1 files"):
        read(repository("a.csv", "b.csv"))


@pytest.mark.parametrize("shots", [{}, {"path": "data"}])
def test_each_config_of_a_downloaded_repository_has_its_own_examples(load, tmp_path, shots):
    write_folder(tmp_path / "data", BY_SUBJECT)
    examples = load(None, path="data", subsets=["law", "art"], fewShot={"count": 1, "split": "dev"} | shots)
    assert [[row.prompt, row.shots[0].prompt] for row in examples] == [
        shards("law/test", "law/dev"),
        shards("art/test", "art/dev"),
    ]


def files_of(root, *, path=None, **hub):
    dataset = Dataset.model_validate({"benchmark": "any", "path": path, "hub": {"id": "data"} | hub})
    sources = find_files(dataset, root).sources(None, dataset.scored_split)
    return [source.name.removeprefix("data/") for source in sources]


def test_a_copy_may_keep_its_config_at_the_top_but_another_config_never_stands_in(tmp_path):
    write_folder(tmp_path / "data", repository("easy/test.csv", "train.csv"))
    assert files_of(tmp_path, path="data", config="hard", split="train") == ["train.csv"]
    for fields in ({"path": "data"}, {"split": "train"}):
        with pytest.raises(InvalidInputError, match="there is no 'hard/t"):
            files_of(tmp_path, config="hard", **fields)


ONE_FILE_EACH = (
    "configs: [{config_name: main, data_files: main.csv}, {config_name: hard, data_files: hard.csv}]"
)
WITH_A_DEFAULT = "configs: [{config_name: a, data_dir: a}, {config_name: b, data_dir: b, default: true}]"
DEEP = "configs: [{config_name: a, data_files: [{split: test, path: [z.csv, 'parts/**/*.csv']}]}]"
# A repository, what `hub` asks of it, and the files.
REPOSITORIES = [
    (BY_SUBJECT, {"config": "art"}, shards("art/test")),
    (repository(*HALVES, *shards("data/validation")), {}, HALVES),
    (repository(*shards("only/test"), card=configs("only", splits=["test"])), {}, shards("only/test")),
    (
        repository("main.csv", "hard.csv", card=ONE_FILE_EACH),
        {"config": "hard", "split": "train"},
        ["hard.csv"],
    ),
    (repository("a/test.csv", "b/test.csv", card=WITH_A_DEFAULT), {}, ["b/test.csv"]),
    (
        repository("z.csv", "parts/x/1.csv", "parts/0.csv", card=DEEP),
        {},
        ["z.csv", "parts/0.csv", "parts/x/1.csv"],
    ),
    (repository("input_data.jsonl", card="license: mit"), {"split": "train"}, ["input_data.jsonl"]),
    (repository("quiz_train.parquet", "quiz_valid.parquet"), {"split": "validation"}, ["quiz_valid.parquet"]),
    (repository("test.jsonl"), {"config": "default"}, ["test.jsonl"]),
]


@pytest.mark.parametrize(("files", "hub", "expected"), REPOSITORIES)
@pytest.mark.parametrize("path", [None, "data"])
def test_a_folder_in_the_hubs_layout_and_a_copy_give_the_same_files(tmp_path, files, hub, expected, path):
    write_folder(tmp_path / "data", files)
    assert files_of(tmp_path, path=path, **hub) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_readme_that_windows_saved_still_declares_its_configs(tmp_path, encoding):
    files = repository("test.csv", "b/test.csv", card="configs: [{config_name: b, data_dir: b}]")
    card = files["README.md"].decode().replace("\n", "\r\n").encode(encoding)
    write_folder(tmp_path / "data", files | {"README.md": card})
    assert files_of(tmp_path) == ["b/test.csv"]


ASK_THE_LIBRARY = """
import json, os, sys
os.environ.update(HF_HUB_OFFLINE="1", HF_HOME=sys.argv[1])
from datasets import load_dataset_builder
for folder, hub in json.loads(sys.argv[2]):
    files = load_dataset_builder(folder, hub.get("config")).config.data_files[hub.get("split", "test")]
    print(json.dumps([os.path.relpath(file, folder) for file in files]))
"""


@pytest.mark.slow
def test_the_datasets_library_picks_the_same_files(tmp_path):
    cases = [(str(write_folder(tmp_path / f"r{n}", case[0])), case[1]) for n, case in enumerate(REPOSITORIES)]
    command = [sys.executable, "-c", ASK_THE_LIBRARY, tmp_path / "cache", json.dumps(cases)]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    assert list(map(json.loads, lines)) == [case[2] for case in REPOSITORIES]


def test_a_script_is_never_run(tmp_path):
    write_folder(tmp_path / "data", {"data.py": b"raise SystemExit", "dataset_infos.json": b"{}"})
    with pytest.raises(InvalidInputError, match=r"a script, which is never run; set hub\.revision"):
        files_of(tmp_path)


@pytest.mark.parametrize(
    ("names", "fields", "left_out"),
    [
        (["art/test.csv", "law/tests.csv"], {}, "law/tests.csv"),
        (["art/test.csv", "law/tests.csv"], {"split": "test"}, "law/tests.csv"),
        (["art/test.csv", "law/Test.jsonl"], {}, "law/Test.jsonl"),
        (["art/test.csv", "law/dev.csv"], {}, "law/dev.csv"),
        (["art/test.csv", "law/2024/test.csv"], {}, "law/2024/test.csv"),
        (["art/test.csv", "law.csv", "train.csv"], {}, "law.csv"),
        (["test.csv", "algebra.csv", "law.csv"], {}, "algebra.csv"),
        (["test.csv", "art/test.csv"], {}, "art/test.csv"),
        (["test.csv", "web_dev.csv"], {}, "web_dev.csv"),
        (["test.csv", "personal_training.csv"], {}, "personal_training.csv"),
        (["test.csv", "software_testing/test.csv"], {}, "software_testing/test.csv"),
        (["test.csv", "test (2).xlsx"], {}, "test (2).xlsx"),
    ],
)
def test_a_file_of_questions_is_not_left_out_in_silence(read, names, fields, left_out):
    with pytest.raises(InvalidInputError, match=re.escape(f"data/{left_out}: path: it would be left out")):
        read(repository(*names), **fields)


@pytest.mark.parametrize(
    ("files", "fields"),
    [
        (repository("test.csv", "quiz_train.csv", "dev/0000.csv"), {}),
        (repository("test.csv", "training_data.csv", "data/validation-00000-of-00001-3fa9.csv"), {}),
        (repository("art/test.csv", "art/art_dev.csv"), {}),
        (repository("test.csv") | {"info.json": b'{"name": "x"}', "sizes.csv": b"split,rows\ntest,1\n"}, {}),
        (repository("test.csv", "hard.csv", "art/test.csv"), {"split": "test"}),
        (repository("art/test.csv", "law/tests.csv"), {"subsets": ["art"]}),
        (repository("art/test.csv", "art/solved.csv"), {"fewShot": {"count": 1, "split": "solved"}}),
        (repository("art/test.csv", "solved/art.csv"), {"fewShot": {"path": "./data/solved"}}),
    ],
)
def test_other_splits_examples_and_files_that_hold_no_questions_may_lie_beside_the_rows(read, files, fields):
    ((_, name),) = read(files, **fields)
    assert name == next(iter(files))


def test_a_file_of_examples_is_not_taken_for_a_subset(read):
    files, few_shot = repository("art.csv", "solved.csv"), {"path": "data/solved.csv"}
    with pytest.raises(InvalidInputError, match="the file of examples would also be scored"):
        read(files, fewShot=few_shot)
    assert read(files, fewShot=few_shot, subsets=["art"]) == [("art", "art.csv")]
