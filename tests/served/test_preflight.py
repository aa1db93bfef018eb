"""What Plan finds out about judges and log-probabilities, before any model is asked."""

import socket

import pytest

from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.preflight_variables import for_plan
from evalfleet_api.work import Confinement
from evalfleet_task.models.openai import checks
from evalfleet_task.tasks import PlanTask
from support.endpoint import Response, listing, refusal
from support.judging import judged, model_or_judge
from support.manifests import doubling, doubling_rows, launched, served
from support.stages import Stages

RANKED = {"name": "quiz", "path": "ranked.jsonl", "method": "LogLikelihood"}
FROM_SECRET = {"name": "JUDGE_KEY", "valueFrom": {"secretKeyRef": {"name": "llm", "key": "key"}}}


@pytest.fixture
def stages(tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "_PAUSE_SECONDS", 0)
    monkeypatch.delenv("JUDGE_KEY", raising=False)
    (tmp_path / "quiz.jsonl").write_text(doubling_rows(4))
    rows = (
        f'{{"question": "Is {n} odd?", "choices": ["no", "yes"], "answer": {n % 2}}}\n' for n in range(20)
    )
    (tmp_path / "ranked.jsonl").write_text("".join(rows))
    return Stages(tmp_path)


@pytest.fixture
def nowhere():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}/v1"


def plan(stages, spec, **fields):
    stages.launches += 1
    return PlanTask(stages.file("Plan", manifest=spec, **fields)).run()


def test_a_judge_without_its_key_or_its_server_stops_the_plan(stages, endpoint, nowhere):
    with pytest.raises(PermanentError, match="judge judge: apiKeyEnv names JUDGE_KEY"):
        stages.plan(**judged(endpoint.url, judge={"apiKeyEnv": "JUDGE_KEY"}))
    with pytest.raises(ConnectionError, match=f"judge judge: {nowhere}/models"):
        stages.plan(**judged(endpoint.url, judge={"baseURL": nowhere}))
    assert endpoint.requests == []


@pytest.mark.parametrize(
    ("pages", "words"),
    [
        ({"/v1/models": refusal(401)}, "refuses the key"),
        ({"/v1/models": listing("llamacpp"), "/v1/chat/completions": refusal(401)}, "refuses the key"),
        ({"/v1/models": listing("vllm", "big")}, "no model judge; use 'big'"),
        ({"/v1/v1/models": listing("vllm")}, "HTTP 404; check baseURL, which may be .*/v1/v1"),
    ],
)
def test_a_judge_that_would_refuse_every_request_stops_the_plan(stages, endpoint, pages, words):
    endpoint.pages = pages
    with pytest.raises(PermanentError, match=words):
        stages.plan(**judged(endpoint.url))
    assert endpoint.requests == []


@pytest.mark.parametrize(
    "pages",
    [
        {},
        {"/v1/models": refusal(503)},
        {"/v1/models": refusal(401, "Missing scopes: api.model.read")},
        {"/v1/models": refusal(401), "/v1/chat/completions": refusal(405)},
        {"/v1/models": listing("llamacpp", "any.gguf")},
        {"/v1/models": listing("library", "judge:latest")},
    ],
)
def test_a_listing_that_proves_nothing_stops_no_judge(stages, endpoint, pages):
    endpoint.pages, endpoint.script = pages, model_or_judge
    assert stages.run(**judged(endpoint.url)).scores[0].value == 75


def test_a_run_with_nothing_to_ask_needs_no_key(stages, endpoint, monkeypatch):
    endpoint.script, spec = model_or_judge, judged(endpoint.url, judge={"apiKeyEnv": "JUDGE_KEY"})
    stages.plan(**spec, mode="Infer")
    monkeypatch.setenv("JUDGE_KEY", "open-sesame")
    stages.run(**spec)
    monkeypatch.delenv("JUDGE_KEY")
    spec["datasets"].append(doubling("plain", path="quiz.jsonl", prompt="Twice {{ number }}"))
    assert [score.value for score in stages.run(**spec).scores] == [75, 75]


def test_a_judge_that_runs_elsewhere_and_a_dry_run_get_a_warning(stages, endpoint):
    spec = judged(endpoint.url, judge={"apiKeyEnv": "JUDGE_KEY"})
    elsewhere = {"infer": {"runner": {"type": "Slurm", "slurm": {"extraEnvs": ["JUDGE_KEY=a"]}}}}
    for report in (plan(stages, spec | elsewhere), plan(stages, spec, dry_run=True)):
        assert "JUDGE_KEY, which is not set" in " ".join(report.warnings)


def test_a_key_in_the_judges_own_pod_reaches_the_plan_pod(stages, endpoint, monkeypatch):
    spec = judged(endpoint.url, judge={"apiKeyEnv": "JUDGE_KEY", "pod": {"env": [FROM_SECRET]}})
    (variable,) = for_plan(EvalRunSpec.model_validate(spec)).env
    assert variable["valueFrom"] == {"secretKeyRef": {"name": "llm", "key": "key", "optional": True}}
    in_pod = Confinement(set_by="operator", directories=[str(stages.root)])
    with pytest.raises(PermanentError, match="JUDGE_KEY, which is not set"):
        plan(stages, spec, confinement=in_pod)
    monkeypatch.setenv(variable["name"], "open-sesame")
    assert plan(stages, spec, confinement=in_pod).warnings == []


def echo(body):
    if body["model"] != "served":
        return Response(body={"choices": [{"text": "!", "logprobs": None}]})
    start, space, end = body["prompt"].rpartition(" ")
    table = {"tokens": [start, space + end, "!"], "token_logprobs": [None, -len(end), -1]}
    return Response(body={"choices": [{"text": body["prompt"] + "!", "logprobs": table}]})


def test_a_server_without_log_probabilities_is_refused_and_another_is_asked_nothing_twice(stages, endpoint):
    endpoint.script = echo
    models = [served(endpoint.url, name, api="Completions") for name in ("served", "mute")]
    plan(stages, {"models": models, "datasets": [RANKED]}, dry_run=True)
    assert endpoint.requests == []
    summary = stages.run(models=models, datasets=[RANKED])
    assert {(score.model, score.value) for score in summary.scores if score.metric == "accuracy"} == {
        ("served", 50),
        ("mute", None),
    }
    assert "gives no log-probabilities" in stages.report.problems[0]
    assert [sum(body["model"] == name for body in endpoint.requests) for name in ("served", "mute")] == [
        40,
        3,
    ]


def test_a_launch_of_a_program_without_echo_is_refused_before_it_starts(stages):
    model = launched(["/opt/llama-server", "--port", "$(PORT)"], api="Completions")
    with pytest.raises(PermanentError, match="gives no log-probabilities"):
        stages.plan(models=[model], datasets=[RANKED])


def test_a_key_in_the_body_is_refused(stages, endpoint):
    with pytest.raises(InvalidInputError, match=r"extraBody\.api_key holds a key"):
        stages.plan(models=[served(endpoint.url, extraBody={"api_key": "sesame"})], datasets=[doubling()])
