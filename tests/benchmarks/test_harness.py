"""The built-ins against lm-evaluation-harness itself, with one real model and the same rows."""

import gzip
import json
from importlib.util import find_spec
from typing import NamedTuple

import pytest

from evalfleet_api.work import Shard
from evalfleet_task.tasks import InferTask
from support.harness import run_harness
from support.made_up import local_copy
from support.shared import DISTILGPT2, shared_file
from support.stages import Stages
from support.tiers import unavailable

# One process runs the harness for all of them.
pytestmark = [pytest.mark.slow, pytest.mark.model, pytest.mark.xdist_group("harness")]

MAX_TOKENS = 12
METRICS = {"accuracy": ("acc", "exact_match"), "accuracy_norm": ("acc_norm",), "probability": ("acc",)}


class Case(NamedTuple):
    benchmark: str
    task: str
    rows: int
    shots: int
    # A folder of the shared data. Without one, the rows are made up.
    data: str | None = None
    subset: str | None = None


CASES = {
    "arc_easy": Case("arc_easy", "arc/arc_easy.yaml", 8, 0, "arc_easy"),
    "arc_challenge": Case("arc_challenge", "arc/arc_challenge.yaml", 8, 0, "arc_challenge"),
    "mmlu": Case("mmlu", "mmlu/default/mmlu_world_religions.yaml", 4, 5, "mmlu", "world_religions"),
    "gsm8k": Case("gsm8k", "gsm8k/gsm8k.yaml", 2, 5, "gsm8k"),
    "piqa": Case("piqa", "piqa/piqa.yaml", 8, 0, "piqa"),
    "winogrande": Case("winogrande", "winogrande/default.yaml", 8, 0, "winogrande"),
    "lambada": Case("lambada", "lambada/lambada_openai.yaml", 10, 0, "lambada_openai"),
    "truthfulqa": Case("truthfulqa", "truthfulqa/truthfulqa_mc2.yaml", 1, 0, "truthfulqa"),
    "truthfulqa_mc1": Case("truthfulqa_mc1", "truthfulqa/truthfulqa_mc1.yaml", 1, 0, "truthfulqa"),
    "made-up-truthfulqa": Case("truthfulqa", "truthfulqa/truthfulqa_mc2.yaml", 2, 0),
    "made-up-arc": Case("arc_challenge", "arc/arc_challenge.yaml", 1, 3),
    "made-up-hellaswag": Case("hellaswag", "hellaswag/hellaswag.yaml", 2, 2),
    "made-up-winogrande": Case("winogrande", "winogrande/default.yaml", 3, 5),
    "made-up-ceval": Case("ceval", "ceval/ceval-valid_law.yaml", 1, 5, subset="law"),
    "made-up-mmlu_pro": Case("mmlu_pro", "mmlu_pro/mmlu_pro_computer_science.yaml", 1, 5),
}


def path_of(case, root):
    if case.data:
        return shared_file(f"data/{case.data}")
    return root / local_copy(root, case.benchmark)["path"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("harness")


@pytest.fixture(scope="module")
def theirs(root):
    if find_spec("lm_eval") is None:
        unavailable("lm-eval is not installed; `make test` installs it")
    jobs = {
        name: {
            "task": case.task,
            "folder": str(path_of(case, root) / (case.subset or "")),
            "limit": case.rows,
            "shots": case.shots,
            "maxTokens": MAX_TOKENS,
        }
        for name, case in CASES.items()
    }
    from huggingface_hub import snapshot_download

    model = snapshot_download(DISTILGPT2, allow_patterns=["*.json", "merges.txt", "model.safetensors"])
    return run_harness(model, root, jobs)


@pytest.fixture(scope="module")
def ours(root, theirs):
    datasets = []
    for name, case in CASES.items():
        dataset = {
            "name": name,
            "benchmark": case.benchmark,
            "path": str(path_of(case, root)),
            "limit": case.rows,
        }
        if case.benchmark.startswith("truthfulqa"):
            primer = theirs[name][0]["requests"][0][0].rpartition("\n\nQ: ")[0]
            (root / "primer.txt").write_text(primer)
            dataset["fewShot"] = {"path": "primer.txt"}
        else:
            dataset["fewShot"] = {"count": case.shots}
        datasets.append(dataset | ({"subsets": [case.subset]} if case.subset else {}))
    model = {"name": "m", "huggingFace": {"path": DISTILGPT2}, "generation": {"maxTokens": MAX_TOKENS}}
    stages = Stages(root)
    stages.plan(models=[model], datasets=datasets)
    InferTask(stages.file("Infer", model="m", shards=[Shard(dataset=name) for name in CASES])).run()
    stages.grade()
    return stages


def requests_of(stages, name):
    (file,) = stages.directory.glob(f"configs/*/*/m/{name}/pending.jsonl.gz")
    return [json.loads(line)["requests"] for line in gzip.decompress(file.read_bytes()).splitlines()]


@pytest.mark.parametrize("name", CASES)
def test_prompts_and_row_results_are_the_same(ours, theirs, name):
    rows = ours.rows("m", name)
    assert len(rows) == CASES[name].rows
    for row, requests, other in zip(rows, requests_of(ours, name), theirs[name], strict=True):
        if "output" in row:
            ((prompt, settings),) = other["requests"]
            assert sorted(requests[0]["stop"]) == sorted(settings["until"])
            if CASES[name].benchmark == "mmlu_pro":
                # The one stated difference, which makes the model's reply another.
                assert row["prompt"] == prompt.replace("\n", "\n\n", 1)
                continue
            assert (row["prompt"], [row["output"]]) == (prompt, other["replies"])
        else:
            assert [[item["context"], item["continuation"]] for item in requests] == other["requests"]
            values, greedy = zip(*other["replies"], strict=True)
            assert (row["logLikelihoods"], row["greedy"]) == (pytest.approx(values, abs=1e-3), list(greedy))
        for metric, value in row["scores"].items():
            (expected,) = (other["scores"][key] for key in METRICS[metric] if key in other["scores"])
            assert value == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["arc_easy", "arc_challenge", "mmlu", "piqa", "winogrande", "lambada"])
def test_a_sample_has_right_and_wrong_rows_so_that_agreeing_means_something(ours, name):
    assert {row["outcome"] for row in ours.rows("m", name)} == {"correct", "wrong"}
