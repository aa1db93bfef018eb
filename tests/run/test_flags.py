"""The flags that change a run: --limit, --shots, --endpoint and --set, with and without a file."""

import pytest
import yaml

from evalfleet.commands.cli.arguments import build_parser
from evalfleet.commands.cli.overrides import with_flags
from evalfleet.commands.cli.sources import read_source
from evalfleet_api.errors import InvalidInputError
from support.endpoint import question_of
from support.manifests import doubling, launched, manifest, served

URL, OTHER_URL = "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"
LOCAL = {"name": "qwen2.5", "huggingFace": {"path": "lab/qwen"}}
TASK = {"lmEval": {"task": "piqa", "fraction": 0.5}}


def changed(*flags):
    arguments = build_parser().parse_args(["run", *map(str, flags)])
    return with_flags(read_source(arguments, has_gpus=True), arguments)


@pytest.fixture
def spec_with(project):
    def spec_with(*flags, **fields):
        datasets = [doubling(), {"benchmark": "gsm8k", "limit": 9}]
        project.write(**{"models": [LOCAL, served(URL)], "datasets": datasets} | fields)
        return changed(project.file, *flags).spec

    return spec_with


def test_a_limit_covers_every_dataset_and_set_makes_an_exception(spec_with):
    datasets = [doubling(), {"benchmark": "gsm8k", "limit": 9}, TASK]
    spec = spec_with("--set", "datasets.quiz.limit=7", "--limit", 3, datasets=datasets)

    assert [dataset.limit for dataset in spec.datasets] == [7, 3, 3]
    assert spec.dataset("piqa").lm_eval.fraction is None


@pytest.mark.parametrize("flag", ["--shots", "--num-fewshot"])
def test_shots_go_to_the_datasets_that_can_take_them_and_the_others_are_named(spec_with, capsys, flag):
    takers = [doubling(fewShot={"path": "shots.csv"}), TASK, {"benchmark": "humaneval"}]
    others = [{"name": "own", "path": "a.csv", "program": "a.py:b"}]
    others += [{"benchmark": name} for name in ("wikitext", "ifeval", "truthfulqa")]
    spec = spec_with(flag, 2, models=[LOCAL], datasets=takers + others)

    assert [one.few_shot and one.few_shot.count for one in spec.datasets] == [2] * 3 + [None] * 4
    assert spec.dataset("quiz").few_shot.path == "shots.csv"
    notes = capsys.readouterr().err.splitlines()
    assert [note.split()[8] for note in notes] == ["own:", "wikitext:", "ifeval:", "truthfulqa:"]


def test_no_shots_replace_a_benchmarks_own(spec_with, capsys):
    spec = spec_with("--shots", 0, datasets=[{"benchmark": "gsm8k"}, {"benchmark": "ifeval"}])

    assert (spec.dataset("gsm8k").few_shot.count, capsys.readouterr().err) == (0, "")


def test_without_a_file_the_words_name_endpoints_answers_and_tasks():
    spec = changed(
        *("--endpoint", URL, "--api", "completions", "--api-key-env", "LAB_KEY"),
        *("--models", "lab/llama3:8b", "answers:may/old.jsonl"),
        *("--datasets", "gsm8k", "lm-eval:gsm8k", "lm-eval:tasks/house.yaml"),
    ).spec

    llama, old = spec.models
    assert (llama.name, llama.gpus, old.name, old.answers.path) == ("llama3-8b", 0, "old", "may/old.jsonl")
    wanted = {"baseURL": URL, "model": "lab/llama3:8b", "api": "Completions", "apiKeyEnv": "LAB_KEY"}
    assert wanted.items() <= llama.open_ai.dump().items()
    tasks = {one.name: one.lm_eval and one.lm_eval.task for one in spec.datasets}
    assert tasks == {"gsm8k": None, "gsm8k-2": "gsm8k", "house": "tasks/house.yaml"}


def test_an_endpoint_moves_the_files_served_models_and_not_its_judges(spec_with, capsys):
    models = [LOCAL, served(URL, movedFrom="http://127.0.0.1:3/v1", concurrency=2)]
    spec = spec_with("--endpoint", OTHER_URL, models=models, judges=[served(URL, "judge")])

    moved = spec.model("served").open_ai
    assert (moved.base_url, moved.moved_from, moved.concurrency) == (OTHER_URL, None, 2)
    assert spec.model("judge").open_ai.base_url == URL
    assert "the model qwen2.5 is no endpoint" in capsys.readouterr().err
    (model,) = spec_with("--endpoint", URL, models=[launched(["serve"], gpus=2)]).models
    assert (model.open_ai.launch, model.gpus) == (None, 0)


def test_models_replace_the_files_and_their_paths_start_here(spec_with, tmp_path, monkeypatch):
    (tmp_path / "final").mkdir()
    monkeypatch.chdir(tmp_path)

    paths = [model.hugging_face.path for model in spec_with("--models", "final", "lab/base").models]
    assert paths == [str(tmp_path / "final"), "lab/base"]


@pytest.mark.parametrize(
    ("assignment", "place", "value"),
    [
        ("seed=3", ["seed"], 3),
        ("spec.datasets[1].limit=4", ["datasets", 1, "limit"], 4),
        ("datasets.*.repeats=2", ["datasets", 0, "repeats"], 2),
        ("datasets[*].repeats=2", ["datasets", 1, "repeats"], 2),
        ("models.qwen2.5.generation.temperature=1e-3", ["models", 0, "generation", "temperature"], 0.001),
        ("models[qwen2.5].huggingFace.revision=1.10", ["models", 0, "huggingFace", "revision"], "1.10"),
        ("datasets.0.prompt={{ a }}: b=c # d", ["datasets", 0, "prompt"], "{{ a }}: b=c # d"),
        ('datasets.0.prompt="{{ a }}" or "b"', ["datasets", 0, "prompt"], '"{{ a }}" or "b"'),
        ("datasets.0.answer=no", ["datasets", 0, "answer"], "no"),
        ('datasets.0.delimiter="\\n"', ["datasets", 0, "delimiter"], "\n"),
        ("datasets.0.delimiter=", ["datasets", 0, "delimiter"], ""),
        ("datasets.0.subsets=[2020, no, 010]", ["datasets", 0, "subsets"], ["2020", "no", "010"]),
        ("datasets.0.fewShot={count: 1, split: 7}", ["datasets", 0, "fewShot"], {"count": 1, "split": "7"}),
        ("models.1.openAI.headers[X-Team]=007", ["models", 1, "openAI", "headers"], {"X-Team": "007"}),
        ("models.1.openAI.extraBody.a[b.c]=true", ["models", 1, "openAI", "extraBody"], {"a": {"b.c": True}}),
        ("experiment=20260903_120000", ["experiment"], "20260903_120000"),
        ("datasets.gsm8k.limit=null", ["datasets", 1], {"name": "gsm8k", "benchmark": "gsm8k"}),
        (
            "datasets.1.fewShot.path=null",
            ["datasets", 1],
            {"name": "gsm8k", "benchmark": "gsm8k", "limit": 9},
        ),
        ("datasets.quiz=null", ["datasets", 0, "name"], "gsm8k"),
        ("datasets.gsm8k.benchmark=piqa", ["datasets", 1, "name"], "piqa"),
    ],
)
def test_set_reads_a_value_as_its_field_needs(spec_with, assignment, place, value):
    found = spec_with("--set", assignment).dump()
    for step in place:
        found = found[step]

    assert found == value


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (
            "--set datasets.0.limt=3",
            r"--set datasets.0.limt: datasets\[0\] has no field limt; did you mean limit",
        ),
        ("--set datasets.mmlu.limit=3", "none is 'mmlu'; use one of the names 'quiz', 'gsm8k', an index"),
        ("--set datasets.2.limit=3", "datasets has 2 items, and none is '2'"),
        ("--set datasets.limit=3", r"none is 'limit'; .* \* for all"),
        ("--set gates.*.min=3", "gates has no items"),
        ("--set seed.x=3", "seed is one value"),
        ("--set datasets.0.limit.x=3", "limit is one value"),
        ("--set datasets..limit=3", "write a path such as"),
        ("--set datasets.0.limit=", "the value is empty"),
        ("--set datasets.0.limit=ten", r"with the flags applied, datasets\[0\].limit: .* integer"),
        ("--set datasets.0.subsets=[a", "--set datasets.0.subsets: line 1"),
        ("--set datasets.0.fewShot={cont:}", "has no field cont; did you mean count"),
        ("--set datasets=null", "datasets: this field is required"),
        ("--set datasets.0.name=1 --set datasets.1.limit=2", "one item's name and another's index"),
        ("--limit 0", "--limit: give a whole number of at least 1"),
        ("--shots -1", "--shots: give a whole number from 0"),
        ("--endpoint localhost:8000", "baseURL: write an address such as"),
        ("--models lab/base --api-key-env KEY", "--api-key-env: no model is an endpoint"),
    ],
)
def test_a_wrong_flag_is_refused_by_name(spec_with, flags, words):
    with pytest.raises(InvalidInputError, match=words):
        spec_with(*flags.split())


def test_one_endpoint_cannot_stand_for_several(spec_with):
    with pytest.raises(InvalidInputError, match="the models are at different places"):
        spec_with("--endpoint", URL, models=[served(URL), served(OTHER_URL, "other")])


def test_the_config_map_that_set_names_is_the_one_that_is_read(project):
    dataset = {"name": "quiz", "configMap": {"name": "rows", "key": "a.csv"}}
    rows = {"kind": "ConfigMap", "metadata": {"name": "rows"}, "data": {"a.csv": "one", "b.csv": "two"}}
    project.file.write_text(yaml.safe_dump_all([manifest(models=[LOCAL], datasets=[dataset]), rows]))

    assert changed(project.file, "--set", "datasets.0.configMap.key=b.csv").files == {"rows/b.csv": b"two"}


@pytest.mark.slow
def test_the_flags_reach_the_requests(project, endpoint):
    project.quiz(20)
    project.write(models=[LOCAL], datasets=[doubling()])
    result = project.run(
        *("--endpoint", endpoint.url, "--models", "lab/m", "--api-key-env", "LAB_KEY"),
        *("--limit", 4, "--shots", 1, "--set", "datasets.quiz.prompt=Twice {{ number }}?"),
        env={"LAB_KEY": "hush"},
    )

    assert result.values == {("m", "quiz", "accuracy"): 75}
    assert sorted(map(question_of, endpoint.requests)) == [f"Twice {number}?" for number in range(4)]
    assert {(body["model"], len(body["messages"])) for body in endpoint.requests} == {("lab/m", 3)}
    assert endpoint.headers[0]["Authorization"] == "Bearer hush"
