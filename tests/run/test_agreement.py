"""Row by row agreement with lm-evaluation-harness, through the whole product."""

import pytest

from support.hub import hub_model
from support.shared import GPT2, SMOL, read_jsonl, shared_file

pytestmark = pytest.mark.model

GSM8K_STOPS = ["Question:", "</s>", "<|im_end|>"]


def arc(limit):
    return {
        "name": "arc_easy_0shot",
        "path": str(shared_file("data/arc_easy/test.jsonl")),
        "limit": limit,
        "method": "LogLikelihood",
        "prompt": "Question: {{ question }}\nAnswer:",
        "choicesFrom": "choices.text",
        "answer": "{{ answerKey }}",
    }


def mmlu(limit):
    return {
        "name": "mmlu_5shot",
        "path": str(shared_file("data/mmlu/high_school_geography/test.jsonl")),
        "limit": limit,
        "method": "LogLikelihood",
        "system": "The following are multiple choice questions (with answers) about high school geography.",
        "prompt": "{{ question | trim }}\nA. {{ choices[0] }}\nB. {{ choices[1] }}\nC. {{ choices[2] }}\n"
        "D. {{ choices[3] }}\nAnswer:",
        "choices": ["A", "B", "C", "D"],
        "answer": "{{ answer }}",
        "fewShot": {"count": 5, "path": str(shared_file("data/mmlu/high_school_geography/dev.jsonl"))},
    }


def gsm8k(name, shots, limit):
    return {
        "name": name,
        "path": str(shared_file("data/gsm8k/test.jsonl")),
        "limit": limit,
        "prompt": "Question: {{ question }}\nAnswer:",
        "answer": "{{ answer }}",
        "fewShot": {"count": shots, "path": str(shared_file("data/gsm8k/train.jsonl"))},
        "generation": {"maxTokens": 64, "stop": GSM8K_STOPS},
        "scorer": {"type": "Number"},
    }


def run(project, model_id, datasets, *, batch_size, workers):
    hub_model(model_id)
    settings = {"path": model_id, "dtype": "float32", "chatTemplate": "Never", "batchSize": batch_size}
    project.write(
        models=[{"name": "m", "huggingFace": settings}],
        datasets=datasets,
        infer={"partitioner": {"type": "NumWorker", "numWorker": workers, "minTaskSize": 1}},
    )
    result = project.run()
    assert len(result.tasks("Infer")) == workers
    for dataset in datasets:
        theirs = read_jsonl(shared_file(f"reference/{dataset['name']}.jsonl"))[: dataset["limit"]]
        for ours, reference in zip(result.rows("m", dataset["name"]), theirs, strict=True):
            assert_same(ours, reference)
    return result


def assert_same(ours, reference):
    assert ours["index"] == reference["row"]
    if "output" in reference:
        assert (ours["prompt"], ours["output"]) == (reference["prompt"], reference["output"])
        return
    assert ours["prompt"] == reference["context"]
    assert ours["logLikelihoods"] == pytest.approx(reference["loglikelihoods"], abs=1e-3)
    assert ours["greedy"] == reference["is_greedy"]
    assert ours["usage"]["outputTokens"] == sum(map(len, reference["continuation_token_ids"]))
    assert ours["scores"] == {"accuracy": reference["acc"], "accuracy_norm": reference["acc_norm"]}


def test_every_reference_row_of_smollm2_agrees(project):
    datasets = [arc(100), mmlu(40), gsm8k("gsm8k_5shot_greedy", 5, 24)]
    values = run(project, SMOL, datasets, batch_size=None, workers=1).values
    assert (values["m", "arc_easy_0shot", "accuracy"], values["m", "arc_easy_0shot", "accuracy_norm"]) == (
        43,
        36,
    )
    assert values["m", "mmlu_5shot", "accuracy"] == 22.5


def test_they_agree_with_other_batches_and_workers_too(project):
    run(project, SMOL, [arc(30), mmlu(10), gsm8k("gsm8k_5shot_greedy", 5, 6)], batch_size=3, workers=2)


@pytest.mark.parametrize(("batch_size", "workers", "rows"), [(None, 1, 16), (1, 2, 6)])
def test_the_greedy_text_of_gpt2_agrees(project, batch_size, workers, rows):
    run(project, GPT2, [gsm8k("gpt2_gsm8k_3shot_greedy", 3, rows)], batch_size=batch_size, workers=workers)
