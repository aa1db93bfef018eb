"""What a task says of itself while it works."""

import threading

import pytest

from evalfleet_api.states import TaskState
from evalfleet_api.work import Shard
from evalfleet_task.reporting import collector as module
from evalfleet_task.reporting.collector import StateCollector
from evalfleet_task.tasks import InferTask
from support.endpoint import doubles, question_of, refusal
from support.manifests import doubling, served
from support.tiny_models import tiny_model
from support.waiting import wait_until


class Recorder(StateCollector):
    def __init__(self):
        self.states = []
        super().__init__("task", lambda line: self.states.append(TaskState.model_validate_json(line)))

    def steps_move(self):
        """Over the next few records."""
        first = len(self.states) + 1
        wait_until(lambda: len(self.states) > first + 3, "four records", interval=0.01)
        return self.states[first + 3].steps > self.states[first].steps


@pytest.fixture
def recorder(monkeypatch):
    monkeypatch.setattr(module, "record_interval", lambda _: 0.01)
    monkeypatch.setattr("evalfleet_task.models.openai.engine._BEAT_SECONDS", 0.001)
    recorder = Recorder()
    recorder.start()
    yield recorder
    recorder.finish("finish")


def infer(stages, recorder, model):
    stages.plan(models=[model], datasets=[doubling()])
    task = InferTask(stages.file("Infer", model=model["name"], shards=[Shard(dataset="quiz")]))
    task.init_state_collector(recorder)
    return task


def test_loading_passes_for_progress_and_silent_inference_does_not(recorder):
    recorder.update_task_state("loading model", dataset="quiz")
    assert recorder.steps_move()
    recorder.update_task_state("inferencing", dataset="quiz")
    assert not recorder.steps_move()


def test_loading_that_uses_no_cpu_says_so(recorder, monkeypatch):
    recorder.update_task_state("loading model", dataset="quiz")
    assert recorder.steps_move()
    assert recorder.states[-1].note is None
    monkeypatch.setattr(module, "_IDLE_SECONDS", 0.05)
    wait_until(lambda: "no CPU" in (recorder.states[-1].note or ""), "the note", timeout=10, interval=0.02)


def test_one_refusal_is_forgotten_while_a_long_answer_follows(stages, endpoint, recorder, monkeypatch):
    monkeypatch.setattr("evalfleet_task.models.openai.client._TROUBLE_SECONDS", 0)
    endpoint.script = lambda body: (
        refusal(429) if len(endpoint.requests) == 1 else endpoint.released.wait() and doubles(body)
    )
    thread = threading.Thread(target=infer(stages, recorder, served(endpoint.url, concurrency=1)).run)
    thread.start()
    try:
        wait_until(lambda: any(state.trouble for state in recorder.states), "the refusal", 10, 0.01)
        wait_until(lambda: not recorder.states[-1].trouble, "it to be forgotten", 10, 0.01)
    finally:
        endpoint.released.set()
        thread.join()


def test_waiting_for_one_long_answer_is_progress_and_is_noted(stages, endpoint, recorder, monkeypatch):
    monkeypatch.setattr("evalfleet_task.models.openai.client._QUIET_SECONDS", 0)
    endpoint.script = lambda body: endpoint.released.wait() and doubles(body)
    thread = threading.Thread(target=infer(stages, recorder, served(endpoint.url, concurrency=3)).run)
    thread.start()
    wait_until(lambda: endpoint.in_flight == 3, "the requests", interval=0.01)
    wait_until(recorder.steps_move, "the steps to move", timeout=10, interval=0)
    state = recorder.states[-1]
    endpoint.released.set()
    thread.join()
    assert state.datasets[0].extra == {"POST": 3, "RECV": 0, "FINISH": 0, "FAIL": 0}
    assert (state.trouble, "timeoutSeconds" in state.note) == (None, True)


def test_requests_are_counted_by_what_became_of_them(stages, endpoint, recorder):
    def script(body):
        question = question_of(body)
        if question == "Double 1" and endpoint.asked[question] == 1:
            return refusal(503)
        return refusal(400, "maximum context length") if question == "Double 2" else doubles(body)

    endpoint.script = script
    infer(stages, recorder, served(endpoint.url, concurrency=1)).run()
    recorder.finish("finish")
    last = recorder.states[-1]
    assert last.datasets[0].extra == {"POST": 21, "RECV": 21, "FINISH": 19, "FAIL": 1}
    assert last.datasets[0].problem.startswith("1 request rejected")
    usage = {"answered": 19, "rejected": 1, "errors": 0, "resent": 1, "promptTokens": 133, "outputTokens": 57}
    assert last.usage.dump() == usage
    assert any("503" in (state.trouble or "") for state in recorder.states)


@pytest.mark.slow
def test_a_local_model_steps_with_every_token_of_an_answer(stages, recorder):
    tiny_model(stages.root / "tiny")
    model = {"name": "tiny", "huggingFace": {"path": "tiny"}, "generation": {"maxTokens": 40}}
    infer(stages, recorder, model).run()
    assert recorder.dataset("quiz").stats.steps >= 40


def test_extended_parameters_are_free_within_the_records_bounds(recorder):
    recorder.update_task_state(dataset="quiz", extra={"batch": 8, "device": "cuda\x1b[2J"})
    for bad in ({"a\nb": 1}, {"a": -1}, {str(number): 1 for number in range(16)}):
        with pytest.raises(ValueError, match="extra"):
            recorder.update_task_state(dataset="quiz", extra=bad)
    recorder.finish("finish")
    assert recorder.states[-1].datasets[0].extra == {"batch": 8, "device": r"cuda\x1b[2J"}
