"""Finding the harness's tasks, and what is said when one is given in the wrong place."""

import json

import pytest

from evalfleet.commands.cli import main
from evalfleet_api.errors import InvalidInputError
from evalfleet_task import harness
from evalfleet_task.benchmarks import catalog
from evalfleet_task.harness import index


@pytest.fixture
def without_extra(monkeypatch):
    monkeypatch.setattr(harness, "VERSION", "0.0")
    for module in ("evalfleet.commands.cli.benchmarks", "evalfleet_task.benchmarks.catalog"):
        monkeypatch.setattr(f"{module}.own_index", index.own_index.__wrapped__)


def found(capsys, *words):
    assert main(["benchmarks", *words, "-o", "json"]) == 0
    return [(entry["name"], entry["kind"]) for entry in json.loads(capsys.readouterr().out)]


@pytest.mark.slow
def test_a_word_finds_benchmarks_tasks_groups_and_tags(capsys):
    assert {("arc_easy", "benchmark"), ("arc_easy", "task"), ("ai2_arc", "tag")} <= set(found(capsys, "ARC"))
    assert found(capsys, "mmlu_ste?") == [("mmlu_stem", "group")]
    assert ("gsm8k_cot", "task") in found(capsys, "--search", "gsm8k")
    assert main(["benchmarks", "astronomy"]) == 0
    assert capsys.readouterr().out.splitlines()[2].split(None, 2) == [
        *("mmlu_astronomy", "task", "{lmEval: {task: mmlu_astronomy}}")
    ]


@pytest.mark.slow
def test_a_task_given_as_a_benchmark_points_to_both_ways():
    with pytest.raises(InvalidInputError, match=r"lmEval: \{task: mmlu_astronomy\}.*subsets: \[astronomy\]"):
        catalog.find("mmlu_astronomy")


def test_without_the_extra_the_way_to_install_it_is_shown(without_extra, capsys):
    assert main(["benchmarks", "astronomy"]) == 2
    assert "pip install 'evalfleet[lm-eval]'" in capsys.readouterr().err
    assert found(capsys, "hella") == [("hellaswag", "benchmark")]
    with pytest.raises(InvalidInputError, match=r"subsets: \[astronomy\].*needs the `lm-eval` extra"):
        catalog.find("mmlu_astronomy")


@pytest.mark.parametrize("command", ["run", "import"])
@pytest.mark.parametrize(
    ("text", "flag"),
    [
        ("task: quiz\nprocess_docs: !function utils.clean\n", "--tasks"),
        ('"include": "_template"\n"dataset_name": "astronomy"\n', "--tasks"),
        ("group: all\ntask: [a, b]\n", "--tasks"),
        ("model: hf\ntasks: [a]\n", "--config"),
    ],
)
def test_a_file_of_the_harness_points_to_its_command(tmp_path, capsys, command, text, flag):
    (tmp_path / "quiz.yaml").write_text(text)
    assert main([command, str(tmp_path / "quiz.yaml")]) == 2
    assert f"{flag} {tmp_path}/quiz.yaml`" in capsys.readouterr().err
