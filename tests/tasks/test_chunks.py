"""A dataset that is too large to hold is asked a chunk at a time."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfleet_api.hashing import digest
from evalfleet_api.work import Shard
from evalfleet_store.keys import RequestMaker
from evalfleet_store.requests import LikelihoodRequest
from evalfleet_task.tasks import InferConcurrentTask, InferTask, chunks
from support.endpoint import doubles, question_of, refusal
from support.manifests import doubling, served


def test_a_chunk_holds_whole_rows_and_is_read_only_when_it_is_wanted(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CHARACTERS", 25_000)
    rows = iter([[LikelihoodRequest(row + end, "." * 10_000, end) for end in "12"] for row in "abcdde"])
    parts = chunks.chunks(rows, dict.fromkeys(["a1", "a2", "b1", "b2", "c2", "d1", "d2"]))
    assert [request.key for request in next(parts)] == ["a1", "a2", "b1", "b2"]
    assert rows.__length_hint__() == 4
    assert [[request.key for request in part] for part in parts] == [["c2", "d1", "d2"]]


@pytest.mark.parametrize("kind", [InferTask, InferConcurrentTask])
def test_chunks_add_up_to_one_dataset(stages, endpoint, monkeypatch, kind):
    monkeypatch.setattr(chunks, "CHUNK_CHARACTERS", 1500)
    endpoint.script = lambda body: (
        refusal(400, "the prompt is too long") if question_of(body) == "Double 7" else doubles(body)
    )
    stages.plan(models=[served(endpoint.url, concurrency=2)], datasets=[doubling(maxRejected=1)])
    stages.infer("served", "quiz", 2, 5)
    task = kind(stages.file("Infer", model="served", shards=[Shard(dataset="quiz")]))
    task.run()
    progress = task.state_collector.dataset("quiz")
    assert (progress.phase, progress.done, progress.total) == ("finish", 19, 20)
    assert progress.stats.extra == {"POST": 17, "RECV": 17, "FINISH": 16, "FAIL": 1}
    assert (set(endpoint.asked.values()), len(endpoint.asked), len(stages.segments())) == ({1}, 20, 2)
    stages.grade()
    assert stages.summarize().scores[0].value == 70


@given(st.lists(st.tuples(st.sampled_from(["", "0]", 'é"\\', "\ud800"]) | st.text(), st.text())))
def test_hashing_a_context_once_for_its_choices_changes_no_key(pairs):
    maker = RequestMaker("model", 0)
    assert [maker.likelihood(*pair).key for pair in pairs] == [
        digest([1, "model", "likelihood", *pair])[:32] for pair in pairs
    ]
