"""`evalfleet lm-eval` as a process, beside the real harness with the same command line."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from evalfleet.commands.cli import lm_eval as command
from evalfleet.commands.cli import main
from evalfleet_store.ownership.locks import own
from support.endpoint import Endpoint, completion, doubles, listing, question_of, refusal
from support.local import BIN
from support.shared import REPOSITORY, read_jsonl, write_jsonl
from support.tiny_models import tiny_model

pytestmark = pytest.mark.slow

SECRET = "sk-0123456789abcdefghij"
ENV = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
ASKED = {"doc_to_text": "Double {{number}}", "doc_to_target": "{{twice}}"}
FILTERS = [
    {
        "name": "number",
        "filter": [{"function": "regex", "regex_pattern": r"(\d+)"}, {"function": "take_first"}],
    },
    {"name": "whole", "filter": [{"function": "take_first"}]},
]
CHOICE = ASKED | {"output_type": "multiple_choice", "doc_to_choice": "choices", "doc_to_target": "right"}
TASKS = {
    "pick": CHOICE | {"task_alias": "Pick one", "metadata": {"version": 2.0}},
    "pick_again": CHOICE | {"doc_to_text": "Twice {{number}} is"},
    "end": ASKED | {"output_type": "loglikelihood", "metric_list": [{"metric": "acc"}]},
    "page": {"output_type": "loglikelihood_rolling", "doc_to_text": "", "doc_to_target": "{{note}} {{twice}}"}
    | {"num_fewshot": 0},
    "say": ASKED | {"generation_kwargs": {"until": ["\n"], "max_gen_toks": 4}, "filter_list": FILTERS},
}
GROUPS = {
    "picks": {"task": ["pick", "pick_again"], "aggregate_metric_list": [{"metric": "acc"}]},
    "everything": {"task": ["picks", "end", "page", "say"]},
}
LOCAL = ["-a", "pretrained=model,dtype=float32", "--device", "cpu", "-t", "everything", "-f", "1", "-L", "5"]
SAME_KEYS = (
    *("group_subtasks", "versions", "n-shot", "higher_is_better", "n-samples", "task_hashes", "model_source"),
    *("model_name", "model_name_sanitized", "system_instruction_sha", "fewshot_as_multiturn"),
)


def flags(own, output):
    return [*own, "--include_path", "tasks", "--log_samples", "--output_path", output]


def served(endpoint):
    arguments = f"model=org/m,base_url={endpoint.url}/chat/completions,max_retries=1,api_key={SECRET}"
    chat = ["--apply_chat_template", "--system_instruction", "Sei kurz, Jörg."]
    return ["--model", "local-chat-completions", "--model_args", arguments, "--tasks", "say", *chat]


def numbered(body):
    """The harness takes a choice without an index for an empty reply."""
    reply = completion(doubles(body))
    reply.body["choices"][0]["index"] = 0
    return reply


@pytest.fixture(scope="module")
def server():
    with Endpoint(numbered) as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def root(tmp_path_factory, server):
    """Tasks, a model, and the harness's files in `theirs`."""
    root = tmp_path_factory.mktemp("lm-eval")
    rows = [
        {"number": n, "twice": str(2 * n), "choices": [str(2 * n), "ü"], "right": n % 2, "note": "Grüße"}
        for n in range(1, 7)
    ]
    data = {"dataset_path": "json", "test_split": "test", "fewshot_split": "test"}
    data["dataset_kwargs"] = {"data_files": {"test": str(write_jsonl(root / "tasks/rows.jsonl", rows))}}
    files = {name: {"task": name, **data, **task} for name, task in TASKS.items()}
    for name, settings in (
        files | {name: {"group": name, **group} for name, group in GROUPS.items()}
    ).items():
        (root / f"tasks/{name}.yaml").write_text(yaml.safe_dump(settings))
    tiny_model(root / "model")
    lines = [json.dumps(flags(own, "theirs")) for own in (LOCAL, served(server))]
    done = run(root, sys.executable, "-P", REPOSITORY / "tests/support/harness_commands.py", *lines)
    (root / "theirs.out").write_text(done.stdout)
    return root


def run(root, *words, expect=0):
    environment = os.environ | ENV | {"HF_DATASETS_CACHE": str(root / "cache")}
    done = subprocess.run(words, cwd=root, env=environment, capture_output=True, text=True)
    assert done.returncode == expect, done.stderr[-4000:]
    return done


def newest(folder):
    """The results, and the samples by task."""
    file = max(folder.glob("results_*.json"))
    date = file.stem.removeprefix("results")
    samples = folder.glob(f"samples_*{date}.jsonl")
    by_task = {one.stem.removeprefix("samples_").removesuffix(date): read_jsonl(one) for one in samples}
    return json.loads(file.read_text()), by_task


def roughly(value):
    """Log-likelihoods differ in their last digits, and the samples hold them as text."""
    if isinstance(value, dict):
        return {key: roughly(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(roughly, value))
    return pytest.approx(value, rel=1e-4) if isinstance(value, float) else value


def with_numbers(samples):
    def read(value):
        if isinstance(value, list):
            return list(map(read, value))
        return float(value) if value[:1] == "-" and value[1:2].isdigit() else value

    return {
        task: [line | {key: read(line[key]) for key in ("resps", "filtered_resps")} for line in lines]
        for task, lines in samples.items()
    }


def require_same_files(ours, theirs):
    (results, samples), (expected, expected_samples) = newest(ours), newest(theirs)
    assert {key: results[key] for key in SAME_KEYS} == {key: expected[key] for key in SAME_KEYS}
    # The harness gives no error for the metrics of documents, and evalfleet does.
    for key in [key for key in results["results"].get("page", ()) if "_stderr" in key]:
        results["results"]["page"][key] = "N/A"
    assert results["results"] == roughly(expected["results"])
    assert results.get("groups") == roughly(expected.get("groups"))
    for name, config in expected["configs"].items():
        assert results["configs"][name] | {"metadata": 0} == config | {"metadata": 0}
    for line in (line for files in (samples, expected_samples) for lines in files.values() for line in lines):
        line["metrics"].sort()
    assert with_numbers(samples) == roughly(with_numbers(expected_samples))
    return results, expected


def labels(output):
    """Each row of the first two tables, without its numbers."""
    rows = [line.split("|") for line in output.splitlines() if line.startswith("|") and "---" not in line]
    return [[cell.strip() for cell in (row[1], *row[3:7])] for row in rows]


def test_a_local_model_gives_the_harnesss_files_and_table(root):
    done = run(root, BIN / "evalfleet", "lm-eval", *flags(LOCAL, "local"))
    results, expected = require_same_files(root / "local/model", root / "theirs/model")
    assert results["config"].items() <= expected["config"].items()
    ours = labels(done.stdout)
    assert ours == labels((root / "theirs.out").read_text())[: len(ours)]
    assert ["Groups", "Filter", "n-shot", "Metric", ""] in ours

    assert (
        main(["export", str(root / "local/.evalfleet"), "--format", "lm-eval", "-o", str(root / "again")])
        == 0
    )
    require_same_files(root / "again/model", root / "theirs/model")


def test_an_endpoints_run_is_withheld_then_resumed_then_asked_afresh(root, server):
    def ours(*more, expect=0):
        server.requests.clear()
        done = run(root, BIN / "evalfleet", "lm-eval", *flags(served(server), "served"), *more, expect=expect)
        assert SECRET not in done.stdout + done.stderr
        return done, *newest(root / "served/org__m")

    server.script = lambda body: refusal(500) if question_of(body) == "Double 6" else doubles(body)
    done, results, samples = ours(expect=1)
    assert [results["results"]["say"][f"exact_match,{name}"] for name in ("number", "whole")] == [None, None]
    assert "withheld" in done.stdout
    assert [line["doc_id"] for line in samples["say"] if "error" in line] == [5, 5]
    assert server.headers[-1]["Authorization"] == f"Bearer {SECRET}"

    server.script = doubles
    done, results, _ = ours()
    assert list(server.asked) == ["Double 6"]
    require_same_files(root / "served/org__m", root / "theirs/org__m")
    assert "5 of 6 answers were not asked now" in done.stderr
    assert "add --fresh" in results["evalfleet"]["warnings"][-1]

    server.script = lambda body: "0"
    done, results, _ = ours("--fresh")
    assert (len(server.requests), results["results"]["say"]["exact_match,number"]) == (6, 0)
    assert "not asked now" not in done.stderr

    server.script = doubles
    for checkpoint, requests in (("step-1", 6), ("step-2", 6), ("step-1", 0)):
        server.pages["/v1/models"] = listing("vllm", "org/m", root=checkpoint)
        ours()
        assert len(server.requests) == requests
    server.pages.clear()
    files = [file for file in (root / "served").rglob("*") if file.is_file()]
    assert not [file for file in files if SECRET.encode() in file.read_bytes()]


def test_a_command_whose_experiment_is_in_use_gets_its_own(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command.workspace, "experiments", lambda *_, fresh: ["busy", "own"])
    Path("outputs/lm-eval/busy").mkdir(parents=True)
    with own(Path("outputs/lm-eval/busy")):
        assert (
            main(["lm-eval", "-a", "pretrained=m", "--device", "cpu", "-t", "a", "--include_path", "no"]) == 2
        )
    said = capsys.readouterr().err
    assert f"Starting {tmp_path}/outputs/lm-eval/own" in said
    assert "On this command line, lmEval.includePath is --include_path." in said
