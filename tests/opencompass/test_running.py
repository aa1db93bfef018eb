"""`evalfleet run` in the place of `opencompass`: its manual's examples, and the one-line form."""

import json
import os
import re
import shlex
from ast import literal_eval

import pytest
from pydantic.alias_generators import to_camel

from evalfleet.commands.cli.arguments import build_parser
from evalfleet.commands.cli.sources import read_source
from evalfleet.commands.opencompass.converting import convert
from evalfleet_api.errors import InvalidInputError
from support.cluster import run
from support.local import BIN
from support.manifests import values
from support.shared import shared_file
from support.tiny_models import tiny_model

ROWS = "question,answer\n" + "".join(f"Double {number},{2 * number}\n" for number in range(8))


@pytest.fixture
def manual():
    """OpenCompass's page on tasks."""
    return shared_file("seeds/000_96e5cefaf690022d.txt").read_text()


def model_and_dataset(url):
    model = f"dict(type=OpenAISDK, path='served', openai_api_base='{url}', key='sk-hush')"
    return f"\nmodels = [{model}]\ndatasets = [dict(path='quiz.csv', data_type='qa')]\n"


def configurations(text):
    for start in re.finditer(r"^(infer = |runner=)dict\($", text, re.MULTILINE):
        lines = []
        for line in text[start.start() :].split("\n"):
            lines.append(line)
            if "".join(lines).count("(") == "".join(lines).count(")"):
                break
        yield "\n".join(lines)


def evalfleet(folder, *arguments):
    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return json.loads(run(["env", "-C", folder, BIN / "evalfleet", *arguments, "-o", "json"], env=env).stdout)


def test_every_configuration_of_the_manual_is_carried_over_whole(manual, tmp_path):
    found = list(configurations(manual))
    assert len(found) == 8
    for text in found:
        (tmp_path / "my_eval.py").write_text(text + model_and_dataset("http://llm/v1"))
        converted = convert(tmp_path / "my_eval.py")
        stage = json.dumps(converted.fields["infer"]).lower()
        for name, value in re.findall(r"^(\w+)=('[^']*'|\d+),", text, re.MULTILINE):
            assert f'"{to_camel(name)}": {json.dumps(literal_eval(value))}'.lower() in stage
        assert not [note for note in converted.notes if "left out" in note.words]


@pytest.mark.slow
def test_every_command_line_of_the_manual_works(manual, tmp_path, endpoint):
    (tmp_path / "my_eval.py").write_text(model_and_dataset(endpoint.url))
    (tmp_path / "quiz.csv").write_text(ROWS)
    commands = re.findall(r"^opencompass (.*)", manual.replace("\\\n", ""), re.MULTILINE)
    summaries = [evalfleet(tmp_path, "run", *shlex.split(command)) for command in commands]

    score = {("served", "quiz", "accuracy"): 75}
    assert [values(summary["scores"]) for summary in summaries] == [score, score, {}, score, score]
    assert summaries[-1]["directory"] == str(tmp_path / "outputs/my_eval/20260903_120000")
    assert {headers["Authorization"] for headers in endpoint.headers} == {"Bearer sk-hush"}
    stored = (path for path in (tmp_path / "outputs").rglob("*") if path.is_file())
    assert not any(b"sk-hush" in path.read_bytes() for path in stored)


def source(*arguments, has_gpus=False):
    return read_source(build_parser().parse_args(["run", *arguments]), has_gpus=has_gpus)


def test_the_one_line_form_takes_ids_folders_benchmarks_and_files():
    models, datasets = (
        ["lab/m", "a/final/", "b/final"],
        ["gsm8k", "lambada_openai", "ARC_e_ppl", "data/quiz.csv"],
    )
    spec = source("--models", *models, "--datasets", *datasets, has_gpus=True).spec

    assert [(model.name, model.gpus) for model in spec.models] == [("m", 1), ("final", 1), ("final-2", 1)]
    assert [(item.name, item.path) for item in spec.datasets] == [
        *(("gsm8k", None), ("lambada_openai", None), ("arc_easy", None), ("quiz", "data/quiz.csv"))
    ]


@pytest.mark.parametrize(
    "arguments", [[], ["--models", "m"], ["--datasets", "d"], ["a.yaml", "--models", "m", "--datasets", "d"]]
)
def test_a_run_needs_a_file_or_both_lists(arguments):
    with pytest.raises(InvalidInputError, match="either a FILE, or both"):
        source(*arguments)


@pytest.mark.slow
def test_the_one_line_form_scores_a_model(tmp_path):
    tiny_model(tmp_path / "tiny", window=64)
    (tmp_path / "quiz.csv").write_text(ROWS)
    summary = evalfleet(tmp_path, "run", "--models", "tiny", "--datasets", "quiz.csv")

    assert [(score["model"], score["rows"]) for score in summary["scores"]] == [("tiny", 8)]
    assert summary["directory"].startswith(str(tmp_path / "outputs/default"))
