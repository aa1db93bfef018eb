"""Keys, the values of headers and a proxy's password reach no file and no log."""

import json
import logging
import socketserver
import threading
from datetime import UTC, datetime
from html import escape
from urllib.parse import quote

import pytest

from evalfleet.commands.run.launch import new_run
from evalfleet.control.controllers.launches import next_launch
from evalfleet.control.controllers.site import Site
from evalfleet.control.controllers.task_maker import TaskMaker
from evalfleet_api.endpoints import OpenAI, key_refusal
from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.headers import VARIABLE, concealed
from evalfleet_api.pods import without_env_values
from evalfleet_api.validation import parse
from evalfleet_task.reporting.logs import ConsoleLog
from support.endpoint import Response, refusal
from support.endpoint_engine import ask
from support.judging import judged, model_or_judge
from support.manifests import doubling, doubling_rows, served
from support.stages import Stages
from support.world import job_of

KEY = "sk-open/sesame+0123&45=="


@pytest.fixture
def proxy(monkeypatch):
    """Refuses every tunnel, and keeps what it was sent."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            server.heard += b"".join(iter(self.rfile.readline, b"\r\n"))
            self.wfile.write(b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % server.status)

    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.status, server.address = b"", 407, f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def everything_written(project, result):
    files = [path for path in project.folder.rglob("*") if path.is_file() and path != project.file]
    return b"".join([*(path.read_bytes() for path in files), (result.stdout + result.stderr).encode()])


@pytest.mark.slow
def test_the_values_of_headers_reach_the_endpoint_and_no_file(project, endpoint):
    endpoint.script = model_or_judge
    spec = judged(endpoint.url, judge={"headers": {"X-Auth": "judge's $(sesame)"}}, limit=4)
    project.write(**spec | {"models": [served(endpoint.url, headers={"X-Auth": "open-sesame"})]})
    result = project.run()
    sent = {
        (body["model"], head["X-Auth"])
        for body, head in zip(endpoint.requests, endpoint.headers, strict=True)
    }
    assert sent == {("served", "open-sesame"), ("judge", "judge's $(sesame)")}
    assert list(result.values.values()) == [75]
    assert b"sesame" not in everything_written(project, result)


def test_the_values_of_headers_reach_the_tasks_of_a_program_and_no_file(tmp_path, endpoint):
    (tmp_path / "quiz.jsonl").write_text(doubling_rows(4))
    Stages(tmp_path).run(models=[served(endpoint.url, headers={"X-Auth": "sesame"})], datasets=[doubling()])
    assert [headers["X-Auth"] for headers in endpoint.headers] == ["sesame"] * 4
    assert not any(b"sesame" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_pod_gets_the_values_of_headers_in_a_variable_that_kubernetes_leaves_alone():
    models = [served("http://llm/v1", headers={"X-Auth": "$(HOME)sesame"})]
    spec = EvalRunSpec.model_validate({"models": models, "datasets": [doubling()]})
    run = new_run("run", spec)
    maker = TaskMaker(run, spec, next_launch(run, datetime.now(UTC)).launch, Site("Kubernetes"))
    pod = job_of(maker.plan_task())["spec"]["template"]
    (value,) = (item["value"] for item in pod["spec"]["containers"][0]["env"] if item["name"] == VARIABLE)
    assert (json.loads(value), "$" in value) == (["$(HOME)sesame"], False)
    assert "sesame" not in str(pod["metadata"])


def test_the_hash_of_a_header_is_never_sent_in_its_place(endpoint):
    with pytest.raises(InvalidInputError, match="header X-Auth is not stored"):
        ask(endpoint.url, headers={"X-Auth": concealed("a value that no task was given")})


@pytest.mark.parametrize(
    "spelled",
    [
        KEY.replace("=", "\\u003d").replace("/", "\\/"),
        KEY.replace("=", "\\\\u003D"),
        quote(KEY, safe=""),
        quote(quote(KEY)),
        escape(KEY),
    ],
)
@pytest.mark.parametrize("settings", [{"apiKeyEnv": "KEY"}, {"headers": {"X-Auth": KEY}}])
def test_a_key_is_masked_however_it_is_echoed(endpoint, monkeypatch, spelled, settings):
    monkeypatch.setenv("KEY", KEY)
    answer = json.dumps({"choices": [{"message": {"content": "Not KEY"}, "finish_reason": "stop"}]})
    responses = [
        Response(400, b"<p>Not KEY"),
        Response(400, b'{"error": {"message": "Not KEY"}}'),
        Response(200, b'{"error": {"message": "Not KEY"}}'),
        Response(200, answer.encode()),
    ]
    for response in responses:
        endpoint.script = lambda _, it=response: Response(
            it.status, it.body.replace(b"KEY", spelled.encode())
        )
        (reply,) = ask(endpoint.url, retries=0, **settings)
        assert (reply.text if response is responses[-1] else reply.message).endswith("Not ***")


@pytest.mark.parametrize("status", [407, 502])
@pytest.mark.parametrize("form", ["http://me:ses%40me@{}", "me:sesame@{}", "http://me:ses[a]me@{}"])
def test_a_proxy_gets_no_key_and_its_password_is_in_no_error(endpoint, proxy, monkeypatch, form, status):
    proxy.status = status
    monkeypatch.setenv("https_proxy", form.format(proxy.address))
    monkeypatch.setenv("KEY", KEY)
    with pytest.raises((PermanentError, ConnectionError), match="proxy") as caught:
        ask(endpoint.url.replace("http", "https"), apiKeyEnv="KEY", retries=0)
    assert ":ses" not in str(caught.value)
    assert KEY.encode() not in proxy.heard


@pytest.mark.slow
def test_the_password_of_a_proxy_that_refuses_is_in_no_file(project, endpoint, proxy):
    project.write(models=[served(endpoint.url.replace("http", "https"))], datasets=[doubling()])
    result = project.run(expect=1, env={"https_proxy": f"http://me:sesame@{proxy.address}"})
    assert "the proxy refuses to connect (HTTP 407" in " ".join(result.summary["problems"])
    assert b"sesame" not in everything_written(project, result)


def test_the_password_of_a_proxy_is_in_no_log_whichever_library_quotes_it(monkeypatch, capsys):
    monkeypatch.setenv("https_proxy", "http://me:ses%40me@proxy:3128")
    ConsoleLog().handle(logging.makeLogRecord({"msg": "no way through http://me:ses@me@proxy:3128"}))
    assert capsys.readouterr().err.endswith("no way through http://me:***@proxy:3128\n")


def refusal_of(**settings):
    place = {} if "launch" in settings else {"baseURL": "http://localhost/v1"}
    stored = without_env_values({"openAI": {"model": "m"} | place | settings})
    assert "sesame" not in str(stored)
    return key_refusal(OpenAI.model_validate(stored["openAI"]))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"extraBody": {"api_key": "sesame"}}, "extraBody.api_key"),
        ({"extraBody": {"sources": [{"authentication": {"key": "sesame"}}]}}, "extraBody.sources"),
        ({"extraBody": {"headers": {"Authorization": "Bearer sesame"}}}, "extraBody.headers"),
        ({"extraBody": {"extra_headers": {"X-Gate": "sesame"}}}, "extraBody.extra_headers"),
        ({"extraBody": {"client_key": "sesame"}}, "extraBody.client_key"),
        ({"extraBody": {"azure_ad_token": "sesame"}}, "extraBody.azure_ad_token"),
        ({"baseURL": "http://localhost/v1?api-version=1&code=sesame"}, "baseURL has a key after code="),
        ({"movedFrom": "http://localhost/v1?sig=sesame"}, "movedFrom has a key after sig="),
        ({"launch": {"command": ["vllm", "--api-key", "open-sesame-0123456789"]}}, "--api-key"),
        ({"launch": {"command": ["sh", "-c", "vllm --hf-token=hf_sesame0123456789"]}}, "--hf-token"),
    ],
)
def test_a_key_in_the_body_or_the_command_is_masked_and_refused(settings, words):
    assert words in refusal_of(**settings)


def test_what_only_sounds_like_a_key_is_none():
    body = {"prompt_cache_key": "a", "eos_token": "</s>", "min_tokens": 1, "guided_json": {"key": "text"}}
    assert refusal_of(extraBody=body, launch={"command": ["vllm", "--api-key", "EMPTY"]}) is None
    assert refusal_of(baseURL="http://localhost/v1?api-version=1", extraBody={"image_token": "<img>"}) is None


def test_a_plain_header_is_left_in_an_answer_and_a_short_one_in_a_complaint(endpoint):
    headers = {"Content-Type": "application/json", "X-Author": "William Shakespeare", "X-Debug": "1"}
    endpoint.script = lambda body: "application/json, William Shakespeare"
    assert ask(endpoint.url, headers=headers)[0].text == "application/json, William Shakespeare"
    endpoint.script = lambda body: refusal(400, "1 fault by William Shakespeare")
    assert ask(endpoint.url, headers=headers)[0].message == "HTTP 400: 1 fault by ***"


def test_the_bare_value_of_a_cookie_is_masked(endpoint, monkeypatch):
    monkeypatch.setenv("JAR", "sid=sesame0123456789; a=b")
    endpoint.script = lambda body: refusal(400, "plan b has no session sesame0123456789")
    (reply,) = ask(endpoint.url, headersFromEnv={"Cookie": "JAR"})
    assert reply.message == "HTTP 400: plan b has no session ***"


def test_the_query_of_an_address_is_sent_and_is_in_no_message():
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            head = list(iter(self.rfile.readline, b"\r\n"))
            sizes = [int(line.split()[1]) for line in head if line.startswith(b"Content-Length")]
            self.rfile.read(sum(sizes))
            self.wfile.write(b"HTTP/1.0 404 No\r\n\r\n" + head[0])

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        with pytest.raises(PermanentError) as caught:
            ask(f"http://127.0.0.1:{server.server_address[1]}/v1?gate=sesame")
        server.shutdown()
    assert "/v1/chat/completions answered HTTP 404: POST /v1/chat/completions?*** " in str(caught.value)


def test_a_header_that_yaml_read_as_a_number_is_not_repeated():
    with pytest.raises(InvalidInputError, match=r"headers\.X-Auth: \D*put it in quotes$"):
        parse(OpenAI, {"baseURL": "http://localhost/v1", "model": "m", "headers": {"X-Auth": 91827364550}})
