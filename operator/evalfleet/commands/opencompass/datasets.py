"""Converts an entry of `datasets`: a file that OpenCompass bundles, or the user's own data."""

import re
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from evalfleet.commands.opencompass.fields import NOT_HERE, Fields, given
from evalfleet.commands.opencompass.models import as_name
from evalfleet_task.benchmarks import catalog

# Built-in benchmarks by the start of a bundled file's name, in lower case.
BUILT_INS = {
    "aime2024": "aime24",
    "aime2025": "aime25",
    "arc_c": "arc_challenge",
    "arc_e": "arc_easy",
    "gpqa": "gpqa_diamond",
    "math_500": "math500",
    "math_prm800k_500": "math500",
    **{name: name for name in ("bbh", "ceval", "gsm8k", "hellaswag", "humaneval", "ifeval", "lambada")},
    **{name: name for name in ("mbpp", "mmlu", "mmlu_pro", "piqa", "truthfulqa", "winogrande")},
}
# These words vary the prompt or the grading. Any other, such as `plus` or `cf`, may mean other rows.
_VARIANT = re.compile(
    r"gen|ppl|ll|[0-9a-f]{6}|\d+shot|zero|few|shot|cot|nocot|chat|base|rawprompt|v\d|new|academic|repeat\d*"
    r"|openai|simple|sample|evals|llmjudge|llm|judge|llmverify|genericllmeval|cascade|eval"
    r"|passk|o1|xml|xfinder|model|postprocess"
)
# Some of these files ask each row several times, and their names do not say how often.
_MAY_REPEAT = {"repeat", "passk", "academic", "cascade"}
_JUDGED = re.compile("judge|llm|cascade")
_FIRST_ROWS = re.compile(r"\[0?:(\d+)\]")
_DEMO_ROWS = 64


class Match(NamedTuple):
    dataset: dict[str, Any]
    remarks: list[str]


def built_in_for(file: str) -> Match | None:
    """`file` is a name such as gsm8k_gen_1d7fe4."""
    stem = file.lower().removeprefix("deprecated_")
    is_demo, stem = stem.startswith("demo_"), stem.removeprefix("demo_")
    start = max((name for name in BUILT_INS if stem.startswith(f"{name}_")), key=len, default=None)
    words = stem.removeprefix(f"{start}_").split("_")
    if start is None or not all(map(_VARIANT.fullmatch, words)):
        return None
    name = BUILT_INS[start]
    benchmark = catalog.find(name)
    dataset: dict[str, Any] = {"benchmark": name}
    remarks = [f"it becomes the built-in {name}, with evalfleet's split, prompt and scoring"]
    if benchmark.generative and {"ppl", "ll"}.isdisjoint(words):
        dataset["method"] = "Generate"
    for word in words:
        if shots := re.fullmatch(r"(\d+)shot|zero", word):
            count = int(shots[1] or 0)
            if "split" in benchmark.dataset.get("fewShot", {}):
                dataset["fewShot"] = {"count": count}
            elif count:
                remarks.append("its examples are not in the dataset, so it has none")
        elif repeats := re.fullmatch(r"repeat(\d+)", word):
            dataset["repeats"] = int(repeats[1])
    if _MAY_REPEAT.intersection(words):
        remarks.append("each row is asked once, unless you set repeats")
    if any(map(_JUDGED.search, words)):
        remarks.append("a rule grades it, and no judge")
    if is_demo:
        dataset["limit"] = _DEMO_ROWS
        remarks.append(f"as a demo it takes the first {_DEMO_ROWS} rows")
    if benchmark.dataset.get("scorer", {}).get("type") == "Code":
        dataset["scorer"] = {"allowExecution": True}
        remarks.append("the model's programs are run, as there, but in a sandbox")
    return Match(dataset, remarks)


def convert_dataset(fields: Fields) -> dict[str, Any] | None:
    dataset = _bundled(fields, fields.table.module) if fields.table.module else _own(fields)
    if dataset is None:
        return None
    if isinstance(name := fields.take("abbr"), str):
        dataset["name"] = as_name(name)
    with fields.inner("reader_cfg") as reader:
        for place in (reader, fields):
            rows = place.take("test_range")
            if first := _FIRST_ROWS.fullmatch(str(rows).replace(" ", "")):
                dataset["limit"] = int(first[1])
            elif rows is not None:
                place.note("test_range", "only the first rows can be chosen, as in [:100], so all are taken")
    with fields.inner("infer_cfg") as asking, asking.inner("inferencer") as inferencer:
        dataset |= given(generation=inferencer.take_all({"max_out_len": "maxTokens"}))
    k = fields.take("k")
    k = [k] if isinstance(k, int) else k
    return dataset | given(repeats=fields.take("n"), passAtK=None if k == [1] else k)


def _bundled(fields: Fields, module: str) -> dict[str, Any] | None:
    file = module.rpartition(".")[2]
    match = built_in_for(file)
    if match is None and "collections." in module:
        fields.give_up(f"{module} {NOT_HERE}, or import its datasets one by one")
        return None
    if match is None:
        fields.give_up(f"{file} has no built-in, so it is left out; `evalfleet benchmarks` lists them")
        return None
    remarks = match.remarks
    if fields.table.picked_at and "subsets" in catalog.find(match.dataset["benchmark"]).dataset:
        remarks.append(
            f"line {fields.table.picked_at.number} picks subsets, but all are taken and changed alike"
        )
    fields.note(None, f"{file}: {'; '.join(remarks)}")
    return match.dataset


def _own(fields: Fields) -> dict[str, Any] | None:
    """Converts OpenCompass's custom dataset. evalfleet also infers its kind from its columns."""
    path = fields.table.values.get("path")
    if "type" in fields or not (isinstance(path, str) and path.endswith((".jsonl", ".csv"))):
        fields.give_up("a dataset that is defined here is left out; write it in the manifest's own fields")
        return None
    fields.raw("path")
    fields.pass_over("data_type", "mcq", "qa")
    fields.pass_over("infer_method", "gen")
    fields.note(None, "its prompt and scorer follow from its columns, and are not OpenCompass's")
    return {"name": as_name(PurePosixPath(path).name.partition(".")[0]), "path": path}
