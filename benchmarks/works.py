"""The jobs that the engine is timed on, each written for evalfleet and for lm-evaluation-harness."""

import json
import os
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

# Where the tests find real rows.
DATA = Path(os.environ.get("EVALFLEET_TEST_DATA", Path(__file__).resolve().parents[2] / "shared")) / "data"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
NEW_TOKENS = 64
_SPLITS = ("test", "train", "dev")


class Work(NamedTuple):
    title: str
    benchmark: str
    # The harness's own definition, among its tasks.
    task: str
    rows: int
    shots: int
    times_as_fast: float
    # The batch sizes that the harness tries, each on this many rows.
    sizes: tuple[int, ...]
    sample: int
    subset: str | None = None
    generates: bool = False

    def manifest(self, data, model, dtype, gpus):
        dataset = {"benchmark": self.benchmark, "path": str(data / self.benchmark), "limit": self.rows}
        dataset["fewShot"] = {"count": self.shots}
        if self.subset:
            dataset["subsets"] = [self.subset]
        if self.generates:
            dataset["generation"] = {"maxTokens": NEW_TOKENS}
        # The harness applies no chat template unless it is told to.
        settings = {"path": model, "dtype": dtype, "chatTemplate": "Never"}
        spec = {"models": [{"name": "m", "huggingFace": settings, "gpus": gpus}], "datasets": [dataset]}
        kind = {"apiVersion": "evalfleet.dev/v1alpha1", "kind": "EvalRun"}
        return json.dumps(kind | {"metadata": {"name": "bench"}, "spec": spec})

    def peer_task(self, data):
        """Changes only where the rows are, and that the examples are the first ones."""
        tasks = Path(find_spec("lm_eval").origin).parent / "tasks"
        folder = data / self.benchmark / (self.subset or "")
        files = {file.stem: str(file) for file in folder.glob("*.jsonl") if file.stem in _SPLITS}
        task = {"include": str(tasks / self.task), "task": "bench", "tag": [], "num_fewshot": self.shots}
        task |= {"dataset_path": "json", "dataset_name": None, "dataset_kwargs": {"data_files": files}}
        task |= {"training_split": None, "validation_split": None, "fewshot_config": {"sampler": "first_n"}}
        if self.generates:
            stop = ["Question:", "</s>", "<|im_end|>"]
            task["generation_kwargs"] = {"until": stop, "do_sample": False, "max_gen_toks": NEW_TOKENS}
        return json.dumps(task)


_MMLU = "mmlu/default/mmlu_high_school_geography.yaml"
WORKS = {
    "mmlu": Work(
        "MMLU geography, 5 shots", "mmlu", _MMLU, 198, 5, 5, (1, 2, 4, 8), 8, "high_school_geography"
    ),
    "arc": Work("ARC-Easy, no shots", "arc_easy", "arc/arc_easy.yaml", 500, 0, 2.5, (8, 16, 32, 64), 32),
    "gsm8k": Work("GSM8K, 3 shots", "gsm8k", "gsm8k/gsm8k.yaml", 64, 3, 3, (8, 16, 32), 32, generates=True),
    "one": Work("One row of ARC-Easy", "arc_easy", "arc/arc_easy.yaml", 1, 0, 2, (1,), 1),
}
