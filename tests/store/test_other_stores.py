"""Servers that depart from S3: with no conditional writes, or no path-style addresses."""

import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from evalfleet_api.errors import StoreRefusedError
from evalfleet_api.storage import S3
from evalfleet_store.outages import Patience
from evalfleet_store.storage import open_storage, read_bytes, write_bytes
from support.gateway import UNANSWERED, s3_error
from support.manifests import doubling, doubling_rows, served
from support.other_stores import B2, Oss, WithoutConditions
from support.stages import Stages

pytestmark = pytest.mark.slow

STORES = {"OSS": Oss, "OSS with versions": partial(Oss, versioned=True), "B2": B2}
EMPTY_LISTING = (200, b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>")


@pytest.fixture(autouse=True)
def on_loopback(monkeypatch):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **more: resolve("127.0.0.1", *rest, **more))
    monkeypatch.setattr("evalfleet_store.s3.spacing.DOMAINS", (".b2.test",))


@pytest.fixture(params=STORES)
def store(request, s3):
    with STORES[request.param](s3) as store:
        yield store


def opened(location, server):
    return open_storage(None, location, S3(endpoint=server.endpoint), patience=Patience(30))


def objects(storage):
    return [key.rpartition("/")[2] for key in storage._bucket.keys(storage._inside(""))]


def test_a_run_gives_the_scores_of_a_folder_and_continues_with_no_request(s3, store, endpoint, tmp_path):
    (tmp_path / "quiz.jsonl").write_text(doubling_rows(20))
    stages = Stages(tmp_path, work_dir=s3.location(), s3=S3(endpoint=store.endpoint))
    spec = {"models": [served(endpoint.url)], "datasets": [doubling()]}
    scores = stages.run(**spec).scores
    assert [pair.pending_requests for pair in stages.plan(**spec).pairs] == [0]
    assert len(endpoint.requests) == 20
    assert scores == Stages(tmp_path).run(**spec).scores


def test_of_many_who_create_a_file_one_does_and_no_claim_is_left(s3, store):
    location = s3.location()
    writers = [opened(location, store) for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        made = list(pool.map(lambda number: writers[number].create("a", b"%d" % number), range(6)))
    assert made.count(True) == 1
    assert read_bytes(writers[0], "a") == b"%d" % made.index(True)
    assert objects(writers[0]) == ["a"]


def test_a_segment_that_is_closed_at_once_keeps_its_answers(s3, store):
    storage = opened(s3.location(), store)
    file = storage.appender("segment")
    file.append(b"one\n")
    file.close()
    assert read_bytes(storage, "segment") == b"one\n"


def test_on_oss_a_writer_that_takes_no_turn_is_not_overwritten_and_a_lost_reply_is_no_rival(s3):
    with Oss(s3) as store:
        location = s3.location()
        storage, rival = opened(location, store), opened(location, s3)
        assert storage.create("first", b"")
        store.fault = lambda seen: write_bytes(rival, "a", b"theirs") if seen.path.endswith("/a") else None
        assert not storage.create("a", b"mine")
        assert read_bytes(rival, "a") == b"theirs"
        store.fail(UNANSWERED, 1, lambda seen: seen.method == "PUT" and seen.path.endswith("/b"))
        assert storage.create("b", b"mine")


def test_the_claim_of_a_killed_writer_is_no_file_and_blocks_only_for_a_while(s3, monkeypatch):
    monkeypatch.setattr("evalfleet_store.s3.claims.ABANDONED_SECONDS", 0.5)
    with WithoutConditions(s3) as store:
        storage = opened(s3.location(), store)
        write_bytes(storage, f"a~claim-{'0' * 32}", b"")
        assert (storage.files(""), storage.exists("a")) == ([], False)
        assert storage.create("a", b"mine")
        assert objects(storage) == ["a"]


def test_a_server_on_which_no_creation_is_safe_is_refused(s3):
    with WithoutConditions(s3) as store:
        storage = opened(s3.location(), store)
        store.fail(EMPTY_LISTING, when=lambda seen: "list-type" in seen.path)
        with pytest.raises(StoreRefusedError, match="no conditional writes, and does not list what was just"):
            storage.create("a", b"")
        store.mend()
        assert objects(storage) == []


@pytest.mark.parametrize(
    ("fault", "words", "requests"),
    [
        (s3_error(501, "NotImplemented"), "does not implement PutObject", 1),
        (s3_error(403, "SecondLevelDomainForbidden"), "wants the bucket's name in the host's", 2),
    ],
)
def test_what_a_server_will_never_do_is_not_taken_for_an_outage(bucket, gateway, fault, words, requests):
    write_bytes(bucket, "a", b"")
    gateway.requests.clear()
    gateway.fail(fault)
    with pytest.raises(StoreRefusedError, match=words):
        write_bytes(bucket, "a", b"")
    assert len(gateway.requests) == requests
