"""The harness's own task files, and a lab's, run here and by the real harness on the same models.

The local model is a tiny random one, whose short window cuts many prompts. The served one is scripted, so
that some of its replies are right.
"""

import json
import os
import shutil
import subprocess
import sys
import zlib
from collections import defaultdict
from pathlib import Path

import pytest

from evalfleet_api.lm_eval import metric_name
from support import hub_folders
from support.endpoint import Endpoint, Response, completion, obeying_stops
from support.harness import without_hub
from support.shared import REPOSITORY
from support.stages import Stages
from support.tiny_models import CHAT_TEMPLATE, tiny_model

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("harness")]

LIMIT = 6
SHORT = {"max_gen_toks": 12}
CHAT = {"applyChatTemplate": True}
REPLIES = [
    *(" The answer is 18.\n#### 18\n\nQuestion: What else?", " So the answer is 3", "#### 70000", " $1,540."),
    *(" A", " (B) is right. The answer is (B).", "C\nD", " The best answer is D", " True", " False"),
    r" It is $\boxed{9}$. Final Answer: The final answer is $9$. I hope it is correct.",
    " Ein 28-jähriger Koch wurde in San Francisco tot aufgefunden.\nEnglish phrase:",
]
# Each is the model, the task, and the dataset's settings.
CASES = [
    *(("local", task, {}) for task in ("arc_easy", "piqa", "winogrande", "truthfulqa_mc1", "truthfulqa_mc2")),
    *(("local", task, {}) for task in ("lambada_openai", "lambada_openai_cloze_yaml", "wikitext")),
    ("local", "arc_challenge", {"shots": 3, "seed": 5}),
    ("local", "mmlu_astronomy", {"shots": 5}),
    ("local", "mmlu_computer_security_continuation", {"shots": 1, "window": 300}),
    ("local", "mmlu_flan_n_shot_loglikelihood_world_religions", {"shots": 1}),
    ("local", "mmlu_abstract_algebra", {"shots": 1, "systemInstruction": "Be {{ brief }}.", **CHAT}),
    ("local", "winogrande", {"shots": 2, "fewShotAsMultiturn": False, **CHAT}),
    ("local", "gsm8k", {"genKwargs": SHORT}),
    ("local", "gsm8k_cot", {"genKwargs": SHORT | {"until": ["e", "t"], "repetition_penalty": 1.3}}),
    ("local", "arc_challenge_chat", {"genKwargs": SHORT, **CHAT}),
    ("local", "gsm8k_cot_zeroshot", {"genKwargs": SHORT | {"max_gen_toks": 60}, "thinkEndToken": "e"}),
    ("local", "house_suite", {}),
    ("local", "house_own_functions", CHAT),
    ("local", "house", {"fraction": 0.2}),
    ("with_bos", "piqa", {}),
    ("with_defaults", "gsm8k", {"shots": 0, "genKwargs": SHORT}),
    *(("served", task, {}) for task in ("gsm8k", "gsm8k_cot_zeroshot", "gsm8k_cot_llama", "wmt16-en-de")),
    *(("served", task, {}) for task in ("hendrycks_math500", "bbh_zeroshot_boolean_expressions")),
    *(("served", task, {}) for task in ("mmlu_astronomy_generative", "bbh_cot_fewshot_word_sorting")),
    *(("served", task, {}) for task in ("mmlu_flan_cot_zeroshot_astronomy", "house_own_functions")),
    (
        "served",
        "gsm8k_cot_self_consistency",
        {"genKwargs": {"do_sample": False, "temperature": 0}, "limit": 2},
    ),
    ("served", "arc_easy", {"shots": 2, "window": 200, **CHAT}),
    ("served", "wikitext", {"window": 300}),
    ("chat", "gsm8k", {"shots": 2, "systemInstruction": "Be brief.", **CHAT}),
    ("chat", "mmlu_flan_cot_fewshot_astronomy", CHAT),
]
NAMED = {f"{number}-{model}-{task}": (model, task, own) for number, (model, task, own) in enumerate(CASES)}


def scripted(body):
    """Any change of a prompt changes its reply, or the log-probabilities from there on."""
    prompt = body.get("messages") or body["prompt"]
    prompt = prompt[0] if isinstance(prompt[0], list) else prompt
    if not body.get("echo"):
        reply = REPLIES[zlib.crc32(json.dumps(prompt).encode()) % len(REPLIES)]
        response = completion(obeying_stops(body, reply))
        response.body["choices"][0]["index"] = 0
        del response.body["usage"]
        return response
    values, state = [], 0
    for token in [*prompt, 0]:
        state = zlib.crc32(str(token).encode(), state)
        values.append(-(state % 1000) / 500)
    table = {
        "tokens": list(map(str, [*prompt, 0])),
        "token_logprobs": [None, *values[1:]],
        "top_logprobs": [None, *({"best": max(value, -1.9)} for value in values[1:])],
    }
    return Response(body={"choices": [{"index": 0, "text": "", "logprobs": table}]})


def models(url):
    """Each as a manifest has it, and as the harness takes it."""
    tokenizer = {"path": "tiny", "addBOS": "Never"}
    api = {"model": "m", "num_concurrent": 1}
    return {
        "local": ({"huggingFace": {"path": "tiny"}}, "hf", {"pretrained": "tiny"}),
        "with_bos": (
            {"huggingFace": {"path": "other", "addBOS": "Always"}},
            "hf",
            {"pretrained": "other", "add_bos_token": True},
        ),
        "with_defaults": ({"huggingFace": {"path": "other"}}, "hf", {"pretrained": "other"}),
        "served": (
            {"openAI": {"baseURL": url, "model": "m", "api": "Completions", "tokenizer": tokenizer}},
            "local-completions",
            api | {"base_url": f"{url}/completions", "tokenizer": "tiny", "tokenizer_backend": "huggingface"},
        ),
        "chat": (
            {"openAI": {"baseURL": url, "model": "m"}},
            "local-chat-completions",
            api | {"base_url": f"{url}/chat/completions"},
        ),
    }


def as_dataset(name, model, task, own):
    own = dict(own)
    dataset = {"name": name, "limit": None if "fraction" in own else own.pop("limit", LIMIT)}
    dataset |= {"window": own.pop("window", 2048 if model == "served" else None)}
    dataset |= {"fewShot": {"count": own.pop("shots")}} if "shots" in own else {}
    own |= {"seeds": {"fewShot": own.pop("seed")}} if "seed" in own else {}
    own |= {"includePath": "tasks"} if task.startswith("house") else {}
    return dataset | {"lmEval": {"task": task} | own}


def as_job(kind, arguments, task, own):
    arguments = arguments | ({"think_end_token": own["thinkEndToken"]} if "thinkEndToken" in own else {})
    return {
        "model": kind,
        "model_args": arguments | ({"max_length": own["window"]} if "window" in own else {}),
        "tasks": [task],
        "limit": own.get("fraction") or own.get("limit", LIMIT),
        "num_fewshot": own.get("shots"),
        "fewshot_random_seed": own.get("seed", 1234),
        "gen_kwargs": own.get("genKwargs"),
        "system_instruction": own.get("systemInstruction"),
        "apply_chat_template": own.get("applyChatTemplate", False),
        "fewshot_as_multiturn": own.get("fewShotAsMultiturn", "applyChatTemplate" in own),
    }


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """Our scores and rows, and the harness's results, by case."""
    from support.tiny_models import tiny_tokenizer

    root = hub_folders.lay_out(tmp_path_factory.mktemp("harness"))
    shutil.copytree(Path(__file__).with_name("tasks"), root / "tasks")
    tiny_model(root / "tiny", chat_template=CHAT_TEMPLATE)
    tiny_model(root / "other", seed=1, tokenizer=tiny_tokenizer(adds=()))
    defaults = root / "other/generation_config.json"
    defaults.write_text(json.dumps(json.loads(defaults.read_text()) | {"repetition_penalty": 3.0}))
    with Endpoint(scripted) as endpoint, without_hub(root):
        known = models(endpoint.url)
        jobs = {name: as_job(*known[model][1:], task, own) for name, (model, task, own) in NAMED.items()}
        (root / "jobs.json").write_text(json.dumps(jobs))
        script = REPOSITORY / "tests/support/harness_tasks_peer.py"
        done = subprocess.run(
            [sys.executable, "-P", script, "jobs.json", "theirs.json"],
            cwd=root,
            env=os.environ | {"OMP_NUM_THREADS": "1", "DISABLE_MULTIPROC": "1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr[-4000:]
        scores, rows = defaultdict(dict), {}
        for model, (fields, *_) in known.items():
            datasets = [as_dataset(name, *case) for name, case in NAMED.items() if case[0] == model]
            stages = Stages(root, experiment=model)
            summary = stages.run(models=[{"name": "m"} | fields], datasets=datasets)
            assert summary.problems == []
            for score in summary.scores:
                scores[score.dataset][score.subset, score.metric] = score
            rows |= {dataset["name"]: stages.rows("m", dataset["name"]) for dataset in datasets}
    return scores, rows, json.loads((root / "theirs.json").read_text())


def close(ours, theirs):
    if isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(close, ours, theirs))
    return ours == (pytest.approx(theirs, rel=1e-4, abs=1e-4) if isinstance(theirs, float) else theirs)


@pytest.mark.parametrize("name", NAMED)
def test_prompts_responses_and_grades_are_the_harnesss(both, name):
    _, rows, results = both
    ours = {(row["subset"] or NAMED[name][1], int(row["id"])): row for row in rows[name]}
    theirs = [(task, sample) for task, samples in results[name]["samples"].items() for sample in samples]
    assert ours.keys() == {(task, sample["doc_id"]) for task, sample in theirs}
    for task, sample in theirs:
        row = ours[task, sample["doc_id"]]
        details = row["details"]
        assert (row["columns"], row["gold"]) == (sample["doc"], str(sample["target"]))
        for request, (prompt, *argument) in zip(details["requests"], sample["arguments"], strict=True):
            # The harness has a conversation as JSON.
            assert row.get("messages", request.get("prompt", row["prompt"])) == (
                json.loads(prompt[0]) if isinstance(prompt, list) else prompt
            )
            assert [request["argument"]] == (argument or [None])
        assert close(details["responses"], sample["resps"])
        assert close(details["filtered"][sample["filter"]], sample["filtered_resps"])
        values = row["scores"] | row.get("statistics", {})
        for metric in sample["metrics"]:
            if metric != "brier_score":
                assert close(values[metric_name(metric, sample["filter"])], sample[metric]), metric


@pytest.mark.parametrize("name", NAMED)
def test_scores_are_the_harnesss(both, name):
    scores, _, results = both
    expected = {}
    for task, found in results[name]["results"].items():
        for key, value in found.items():
            metric, _, pipeline = key.partition(",")
            if pipeline and not metric.endswith("_stderr"):
                subset = None if task == NAMED[name][1] else task
                expected[subset, metric_name(metric, pipeline)] = value, found[f"{metric}_stderr,{pipeline}"]
    assert scores[name].keys() == expected.keys()
    for key, (value, error) in expected.items():
        score = scores[name][key]
        factor = 100 if score.unit == "Percent" else 1
        assert score.value == pytest.approx(factor * value, rel=1e-4, abs=1e-6), key
        if key[1].startswith(("acc", "exact_match")):
            assert (score.unit, score.stderr) == ("Percent", pytest.approx(100 * error, abs=1e-3)), key


def test_the_cases_cover_what_they_are_meant_to(both):
    scores, rows, results = both
    tasks = {task: config for found in results.values() for task, config in found["configs"].items()}
    assert len([task for task in tasks if not task.startswith("house")]) >= 25
    assert len({config["output_type"] for config in tasks.values()}) == 4
    generated = [score for own in scores.values() for score in own.values() if score.mode == "gen"]
    assert sum(score.unit == "Percent" and 0 < score.value < 100 for score in generated) >= 5
    cut = {NAMED[name][0] for name, own in rows.items() if any("cutTokens" in row for row in own)}
    assert cut >= {"local", "served"}


def test_each_metric_has_its_unit_and_direction(both):
    found = {
        key[1].partition(",")[0]: (score.unit, score.higher_is_better)
        for own in both[0].values()
        for key, score in own.items()
    }
    shares = {name for name, scale in found.items() if scale == ("Percent", True)}
    assert shares == {"acc", "acc_norm", "acc_mutual_info", "exact_match", "digit_acc"}
    lower = {name for name, (_, higher) in found.items() if not higher}
    assert lower >= {"perplexity", "bits_per_byte", "brier_score", "length"}
    assert found["digit_f1"] == found["bleu"] == ("Plain", True)
