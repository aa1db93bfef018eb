"""Nothing is computed twice, and nothing stale is reused."""

import gzip
import json
import shutil

import pytest

from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_store.answers import encode
from evalfleet_store.requests import Generated
from support.endpoint import doubles, question_of, refusal
from support.manifests import doubling, doubling_rows, served
from support.shared import write_jsonl
from support.stages import Stages, again
from support.tiny_models import CHAT_TEMPLATE, tiny_model

SAMPLED = {"temperature": 0.8}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"dataset": {"prompt": "Double {{ number }} "}}, "the prompt is new or changed"),
        ({"dataset": {"system": "Think."}}, "the prompt is new or changed"),
        ({"dataset": {"fewShot": {"count": 1}}}, "the prompt is new or changed"),
        ({"dataset": {"generation": {"maxTokens": 9}}}, "the settings changed (maxTokens)"),
        ({"model": {"generation": {"stop": ["."]}}}, "the settings changed (stop)"),
        ({"model": {"generation": SAMPLED}}, "the settings changed (temperature, seed)"),
        ({"model": {"generation": {"repetitionPenalty": 1.1}}}, "the settings changed (repetitionPenalty)"),
        ({"model": {"generation": {"repetitionPenalty": 1}}}, "the settings changed (repetitionPenalty)"),
        ({"model": {"generation": {"reasoningEffort": "low"}}}, "the settings changed (reasoningEffort)"),
        (
            {"dataset": {"generation": {"chatTemplateKwargs": {"enable_thinking": False}}}},
            "the settings changed (chatTemplateKwargs)",
        ),
        (
            {"model": {"generation": SAMPLED | {"minP": 0.1}}},
            "the settings changed (temperature, seed, minP)",
        ),
        ({"model": {"revision": "r2"}}, "the model changed (revision)"),
        ({"model": {"model": "others"}}, "the model changed (model)"),
    ],
)
def test_a_change_that_can_alter_an_answer_reuses_nothing_and_says_why(stages, endpoint, change, reason):
    assert again(stages, endpoint) == (20, {"the experiment is new": 20})
    assert again(stages, endpoint, **change) == (20, {reason: 20})
    assert again(stages, endpoint) == (0, {})


@pytest.mark.parametrize(
    "change",
    [
        {"model": {"name": "renamed", "concurrency": 2, "retries": 0, "gpus": 1}},
        {"model": {"baseURL": "http://127.0.0.1:9/v1"}},
        {"model": {"generation": {"temperature": 0, "topP": 0.5, "maxTokens": 512}}},
        {"dataset": {"name": "renamed", "path": "quiz.jsonl", "limit": 7}},
        {"dataset": {"prompt": "Double {{ row['number'] }}", "answer": "{{ number }}"}},
        {"model": {"generation": {"minP": 0.1, "chatTemplateKwargs": {}}}},
        {"seed": 5},
    ],
)
def test_a_change_that_cannot_alter_an_answer_costs_no_request(stages, endpoint, change):
    again(stages, endpoint)
    assert again(stages, endpoint, **change) == (0, {})


def test_a_changed_row_costs_one_request_wherever_the_others_move(stages, endpoint):
    again(stages, endpoint, model={"generation": SAMPLED})
    lines = doubling_rows(20).splitlines(keepends=True)
    (stages.root / "quiz.jsonl").write_text(doubling_rows(1, first=99) + "".join(reversed(lines[1:])))
    assert again(stages, endpoint, model={"generation": SAMPLED}) == (1, {"the prompt is new or changed": 1})
    assert [row["extracted"] for row in stages.rows()[:2]] == ["198", "38"]


def test_another_seed_draws_again(stages, endpoint):
    again(stages, endpoint, model={"generation": SAMPLED})
    assert again(stages, endpoint, {"generation": SAMPLED}, seed=1) == (
        20,
        {"the settings changed (seed)": 20},
    )


def test_a_changed_scorer_is_applied_with_no_request(stages, endpoint):
    again(stages, endpoint)
    before = stages.summarize().scores[0]
    assert again(stages, endpoint, dataset={"scorer": {"type": "Exact"}}) == (0, {})
    after = stages.summarize().scores[0]
    assert (before.value, after.value) == (75, 0)
    assert before.version != after.version


def test_a_result_of_another_scorer_is_never_summarised(stages, endpoint):
    again(stages, endpoint)
    stages.plan(
        models=[served(endpoint.url, revision="r1", model="weights")],
        datasets=[doubling(scorer={"type": "Exact"})],
    )
    assert not stages.report.pairs[0].scored
    summary = stages.summarize()
    assert (summary.complete, summary.scores[0].value) == (False, None)


def test_a_result_does_not_outlive_its_answers(stages, endpoint):
    spec = {"models": [served(endpoint.url)], "datasets": [doubling()]}
    stages.run(**spec)
    assert stages.plan(**spec).pairs[0].scored
    shutil.rmtree(stages.directory / "predictions")
    stages.plan(**spec)
    stages.infer("served", "quiz")
    assert not stages.plan(**spec).pairs[0].scored


def test_two_splits_with_the_same_row_numbers_and_ids_get_their_own_answers(stages, endpoint):
    for split, number in (("train", 3), ("test", 5)):
        write_jsonl(stages.root / f"{split}.jsonl", [{"id": "0", "number": number, "twice": 2 * number}])
    answers = []
    for split in ("train", "test", "train"):
        again(stages, endpoint, dataset={"path": f"{split}.jsonl"})
        answers.append(stages.rows()[0]["extracted"])
    assert answers == ["6", "10", "6"]


@pytest.mark.parametrize(
    "junk", [b"", b"\0" * 300 + b"\n", b"[1]\n\xff\xfe\n" + b"[" * 100_000 + b"\n"], ids=range(3)
)
def test_a_torn_line_costs_one_request_and_a_doubled_or_stray_record_changes_nothing(stages, endpoint, junk):
    again(stages, endpoint)
    expected = stages.rows()
    (segment,) = stages.segments()
    first, *middle, last = segment.read_bytes().splitlines(keepends=True)
    doubled = encode(Generated(json.loads(first)["key"], "a later answer", "stop", 1, 1))
    stray = encode(Generated("0" * 32, "another's answer", "stop", 1, 1))
    segment.write_bytes(b"".join([first, junk, *middle, doubled, stray, last[:-20]]))
    assert again(stages, endpoint) == (1, {"the last launch left it unanswered": 1})
    assert stages.rows() == expected


def test_answers_of_a_newer_format_are_refused_rather_than_asked_again(stages, endpoint):
    again(stages, endpoint)
    stages.segments()[0].write_text('{"formatVersion": 2, "key": "k"}\n')
    with pytest.raises(PermanentError, match="newer evalfleet"):
        again(stages, endpoint)


def test_prompts_and_seeds_do_not_depend_on_the_shards_or_their_order(stages, endpoint):
    spec = {
        "models": [served(endpoint.url, revision="r1", generation=SAMPLED)],
        "datasets": [doubling(fewShot={"count": 3, "pick": "Random"})],
    }
    stages.run(**spec)
    whole = sorted(endpoint.requests, key=question_of)
    endpoint.requests.clear()
    other = Stages(stages.root, "sharded")
    other.plan(**spec, infer={"partitioner": {"type": "Size", "cost": "Tokens"}})
    for start, end in ((13, 20), (0, 1), (1, 13)):
        other.infer("served", "quiz", start, end)
    assert sorted(endpoint.requests, key=question_of) == whole
    assert len({request["seed"] for request in whole}) == 20


def test_cuts_by_tokens_bring_scattered_rows_of_one_passage_together(stages, endpoint):
    rows = [
        {"passage": letter * 400, "number": number, "twice": 0}
        for number in range(3)
        for letter in "abcdefgh"
    ]
    write_jsonl(stages.root / "quiz.jsonl", rows)
    dataset = doubling(prompt="{{ passage }} Double {{ number }}", generation={"maxTokens": 4})
    infer = {"partitioner": {"type": "Size", "cost": "Tokens", "maxTaskSize": 700}}
    (pair,) = stages.plan(models=[served(endpoint.url)], datasets=[dataset], infer=infer).pairs
    (file,) = stages.directory.glob("configs/*/*/served/quiz/pending.jsonl.gz")
    lines = gzip.decompress(file.read_bytes()).splitlines()
    letters = "".join(json.loads(line)["requests"][0]["prompt"][0]["content"][0] for line in lines)
    assert [letters[piece.start : piece.end] for piece in pair.pieces] == [
        "aaabbb",
        "cccddd",
        "eeefff",
        "ggghhh",
    ]


@pytest.mark.slow
def test_changed_weights_or_template_under_the_same_name_reuse_nothing_and_a_moved_folder_all(stages):
    def pending(path="tiny", **settings):
        model = {"name": "tiny", "huggingFace": {"path": path} | settings, "generation": {"maxTokens": 3}}
        stages.run(models=[model], datasets=[doubling(limit=4)])
        return stages.report.pairs[0].pending_because

    tiny_model(stages.root / "tiny", seed=1)
    pending()
    shutil.copytree(stages.root / "tiny", stages.root / "copy")
    assert pending("copy", batchSize=1) == {}
    assert pending(dtype="bfloat16") == {"the model changed (dtype)": 4}
    pending()
    tiny_model(stages.root / "tiny", seed=2)
    assert pending() == {"the model changed (content)": 4}
    tiny_model(stages.root / "tiny", seed=2, chat_template=CHAT_TEMPLATE)
    assert pending() == {"the model changed (content, chatTemplate)": 4}


@pytest.mark.slow
def test_a_local_model_samples_the_same_text_however_it_is_sharded(stages):
    tiny_model(stages.root / "tiny")
    model = {"name": "tiny", "huggingFace": {"path": "tiny"}, "generation": SAMPLED | {"maxTokens": 8}}
    stages.run(models=[model], datasets=[doubling()])
    other = Stages(stages.root, "sharded")
    other.plan(models=[model], datasets=[doubling()])
    for start, end in ((7, 20), (0, 7)):
        other.infer("tiny", "quiz", start, end)
    other.grade()
    assert other.rows("tiny") == stages.rows("tiny")
    assert len({row["output"] for row in other.rows("tiny")}) > 10


def rejecting_two(body):
    too_long = question_of(body) in ("Double 1", "Double 2")
    return refusal(400, "maximum context length is 8 tokens") if too_long else doubles(body)


def test_a_result_with_rejected_rows_goes_when_they_get_answers_from_elsewhere(stages, endpoint):
    spec = {"models": [served(endpoint.url)], "datasets": [doubling(maxRejected=2)]}
    endpoint.script = rejecting_two
    assert stages.run(**spec).scores[0].value == 65
    endpoint.script = doubles
    stages.run(**spec | {"datasets": [doubling("copy", path="quiz.jsonl")]})
    for _ in range(2):
        (pair,) = stages.plan(**spec).pairs
        assert (pair.pending_requests, pair.scored) == (0, False)
    assert stages.summarize().scores[0].value is None
    stages.grade()
    assert stages.summarize().scores[0].value == 75


def test_rescoring_keeps_rejected_rows_rejected(stages, endpoint):
    spec = {"models": [served(endpoint.url)], "datasets": [doubling(maxRejected=2)]}
    endpoint.script = rejecting_two
    before = stages.run(**spec).scores
    stages.plan(**spec, mode="Eval")
    stages.grade()
    assert stages.summarize().scores == before
    assert (before[0].value, before[0].outcomes["rejected"]) == (65, 2)


def test_a_metric_that_a_stored_result_lacks_is_added_with_no_request(stages, endpoint):
    spec = {"models": [served(endpoint.url)], "datasets": [doubling()]}
    stages.run(**spec)
    file = stages.directory / "results/served/quiz.json"
    file.write_text(file.read_text().replace("accuracy", "older"))
    (pair,) = stages.plan(**spec).pairs
    assert (pair.pending_requests, pair.scored) == (0, False)
    stages.grade()
    assert json.loads(file.read_text())["accuracy"] == 75


@pytest.mark.parametrize(
    "generation", [{}, {"temperature": 0}, {"temperature": 1, "topK": 1}, {"temperature": 1, "minP": 1}]
)
def test_pass_at_k_over_copies_of_one_answer_is_refused(stages, endpoint, generation):
    with pytest.raises(InvalidInputError, match=r"passAtK needs answers that differ.*set generation\.temp"):
        again(stages, endpoint, dataset={"repeats": 8, "passAtK": [8], "generation": generation})
    assert endpoint.requests == []


def test_a_column_that_no_template_uses_reaches_the_results_without_a_request(stages, endpoint):
    again(stages, endpoint)
    file = stages.root / "quiz.jsonl"
    file.write_text(file.read_text().replace("}", ', "topic": "sums"}'))
    spec = {"models": [served(endpoint.url, revision="r1", model="weights")], "datasets": [doubling()]}
    assert not stages.plan(**spec).pairs[0].scored

    assert again(stages, endpoint)[0] == 0
    assert stages.rows()[2]["columns"] == {"number": 2, "twice": 4, "topic": "sums"}
    assert stages.plan(**spec).pairs[0].scored
