"""The S3 storage against a real server, with faults on the way to it."""

import ssl
import threading

import pytest
import trustme

from evalfleet_api.errors import InvalidInputError, StoreAwayError, StoreError, StoreRefusedError
from evalfleet_api.storage import S3
from evalfleet_store import outages
from evalfleet_store.outages import Patience
from evalfleet_store.s3.pieces import Piece
from evalfleet_store.storage import open_storage, read_bytes, write_bytes
from support.gateway import TORN, UNANSWERED, UNSENT, Gateway, s3_error
from support.waiting import wait_until

pytestmark = pytest.mark.slow

LOOKS = {
    "read": lambda storage: read_bytes(storage, "a/b"),
    "exists": lambda storage: storage.exists("a/b"),
    "files": lambda storage: storage.files("a"),
    "folders": lambda storage: storage.folders(),
    "write": lambda storage: write_bytes(storage, "a/b", b"new"),
}


def opened(location, endpoint, seconds=0):
    return open_storage(None, location, S3(endpoint=endpoint), patience=Patience(seconds))


def is_put(request):
    return request.method == "PUT"


def grow(storage, file, path, lines):
    """Each line is sent before the next comes."""
    for line in lines:
        file.append(line)
        wait_until(lambda line=line: read_bytes(storage, path).endswith(line), "a line", 30, 0.002)


def objects(storage):
    return list(storage._bucket.keys(storage._inside("")))


def test_listings_are_read_to_their_last_page(bucket, monkeypatch):
    monkeypatch.setattr("evalfleet_store.s3.bucket.PAGE_KEYS", 2)
    paths = [f"{number}/file" for number in range(7)]
    for path in paths:
        write_bytes(bucket, path, b"x")
    assert bucket.files("") == paths
    assert bucket.folders() == list("0123456")


def test_a_large_file_goes_in_parts(bucket, gateway, monkeypatch):
    monkeypatch.setattr("evalfleet_store.s3.bucket.PART_BYTES", 5 * 2**20)
    data = b"0123456789." * 2**20
    gateway.fail(UNANSWERED, 1, lambda request: "partNumber=2" in request.path)
    write_bytes(bucket, "large", data)
    assert read_bytes(bucket, "large") == data
    assert max(request.size for request in gateway.requests) == 5 * 2**20


@pytest.mark.parametrize("fault", [UNSENT, TORN, s3_error(503, "SlowDown"), (404, b"no backend")], ids=str)
def test_a_passing_fault_is_waited_out(bucket, gateway, fault):
    write_bytes(bucket, "a/b", b"0123456789")
    for look, expected in (("read", b"0123456789"), ("files", ["a/b"])):
        gateway.fail(fault, 2)
        assert LOOKS[look](bucket) == expected
    assert outages.trouble() is None


@pytest.mark.parametrize(
    "fault",
    [
        UNSENT,
        s3_error(403, "AccessDenied"),
        s3_error(404, "NoSuchBucket"),
        (404, b"no"),
        (200, b"<p>Sorry</p>"),
    ],
    ids=str,
)
def test_a_lasting_fault_is_never_an_absent_file_or_a_stored_one(s3, gateway, fault):
    storage = opened(s3.location(), gateway.endpoint)
    gateway.fail(fault)
    for look in LOOKS.values():
        with pytest.raises(StoreError):
            look(storage)


def test_a_file_created_under_a_lost_reply_is_still_ones_own(bucket, gateway):
    gateway.fail(UNANSWERED, 1, is_put)
    assert bucket.create("a", b"mine")
    assert sum(map(is_put, gateway.requests)) == 2


def test_a_file_that_another_creates_meanwhile_is_not_ones_own(s3, bucket, gateway):
    rival = opened(bucket.location, s3.endpoint)
    gateway.fault = lambda request: write_bytes(rival, "a", b"same") if is_put(request) else None
    assert not bucket.create("a", b"same")


def test_a_closed_file_is_one_object_and_a_killed_one_a_few(bucket, eager):
    lines = [b"%02d\n" % number for number in range(23)]
    file = bucket.appender("log")
    grow(bucket, file, "log", lines)
    wait_until(
        lambda: len(objects(bucket)) == 5, "an empty file, and pieces of 16, 4, 2 and 1 lines", 10, 0.05
    )
    assert read_bytes(bucket, "log") == b"".join(lines)
    file.close()
    assert len(objects(bucket)) == 1
    assert read_bytes(bucket, "log") == b"".join(lines)


def test_a_file_too_large_for_one_piece_is_read_whole_though_no_piece_can_be_removed(
    bucket, gateway, eager, monkeypatch
):
    monkeypatch.setattr("evalfleet_store.s3.pieces.LARGEST_BYTES", 16)
    gateway.fail(s3_error(403, "AccessDenied"), when=lambda request: request.method == "DELETE")
    lines = [b"%02d\n" % number for number in range(13)]
    file = bucket.appender("log")
    grow(bucket, file, "log", lines)
    file.append(b"last\n")
    file.close()
    assert read_bytes(bucket, "log") == b"".join(lines) + b"last\n"
    assert max(request.size for request in gateway.requests) <= 16


@pytest.mark.parametrize("before", ["list-type", "log~0"], ids=["the listing", "a piece"])
@pytest.mark.parametrize("closes", [False, True], ids=["merged", "closed"])
def test_a_reader_misses_nothing_when_the_writer_moves_under_it(s3, bucket, gateway, eager, before, closes):
    direct = opened(bucket.location, s3.endpoint)
    file = direct.appender("log")
    grow(direct, file, "log", [b"a\n", b"b\n", b"c\n"])

    def move(request):
        if before in request.path:
            gateway.mend()
            grow(direct, file, "log", [b"d\n"])
            wait_until(lambda: len(objects(direct)) == 2, "one piece", 10, 0.01)
            if closes:
                file.close()

    gateway.fault = move
    assert read_bytes(bucket, "log") == b"a\nb\nc\nd\n"
    file.close()


def test_appending_goes_on_through_an_outage_and_closing_waits_for_its_end(bucket, gateway, eager):
    file = bucket.appender("log")
    gateway.fail(UNSENT)
    file.append(b"one\n")
    assert "does not answer" in wait_until(outages.trouble, "the reason", 30, 0.01)
    file.append(b"two\n")
    closing = threading.Thread(target=file.close)
    closing.start()
    tries = len(gateway.requests)
    wait_until(lambda: len(gateway.requests) > tries + 1, "more tries", 30, 0.01)
    assert closing.is_alive()
    gateway.mend()
    closing.join()
    assert read_bytes(bucket, "log") == b"one\ntwo\n"


def test_closing_fails_when_the_outage_outlasts_the_patience(s3, gateway):
    file = opened(s3.location(), gateway.endpoint, 0.2).appender("log")
    gateway.fail(s3_error(503, "ServiceUnavailable"))
    file.append(b"one\n")
    with pytest.raises(StoreAwayError, match=r"cannot serve now \(ServiceUnavailable\); gave up after"):
        file.close()


@pytest.mark.parametrize(
    ("bucket_name", "variables", "words"),
    [
        ("missing", {}, "has no bucket missing; create it"),
        ("evals", {"AWS_ACCESS_KEY_ID": "who"}, r"does not accept the keys \(InvalidAccessKeyId\)"),
        (
            "evals",
            {"AWS_SECRET_ACCESS_KEY": "hunter2"},
            r"does not accept the keys \(SignatureDoesNotMatch\)",
        ),
        ("evals", {"AWS_SECRET_ACCESS_KEY": "", "AWS_ACCESS_KEY_ID": ""}, "no keys .* storage.s3.secretName"),
        ("evals", {"AWS_SECRET_ACCESS_KEY": ""}, "no keys"),
    ],
)
def test_what_is_wrong_for_good_is_said_at_once(s3, gateway, monkeypatch, bucket_name, variables, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(StoreRefusedError, match=words):
        read_bytes(opened(f"s3://{bucket_name}/a", gateway.endpoint, 30), "a")
    assert len(gateway.requests) <= 1


def test_keys_that_only_read_are_told_what_they_lack(s3, monkeypatch):
    for name, value in s3.read_only_keys.items():
        monkeypatch.setenv(name, value)
    storage = opened(s3.location(), s3.endpoint)
    assert read_bytes(storage, "a") is None
    with pytest.raises(StoreRefusedError, match=r"denies PutObject on s3://evals/\w+/a; let the keys"):
        write_bytes(storage, "a", b"")


def test_a_private_authority_is_trusted_once_it_is_named(s3, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Gateway(s3, tls) as gateway:
        with pytest.raises(StoreRefusedError, match="AWS_CA_BUNDLE"):
            opened(s3.location(), gateway.endpoint).files("")
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        assert opened(s3.location(), gateway.endpoint).create("a", b"x")


def test_no_path_leads_out_of_the_prefix(bucket):
    with pytest.raises(InvalidInputError, match="leads outside"):
        bucket.reader("a/../../ready")


def test_pieces_that_overlap_after_a_lost_reply_are_read_whole(bucket):
    data = b"0123456789abcdefg"
    write_bytes(bucket, "file", b"")
    for piece in (Piece(0, 7), Piece(0, 14), Piece(7, 17)):
        write_bytes(bucket, piece.key("file"), data[piece.start : piece.end])
    assert read_bytes(bucket, "file") == data


def test_keys_may_end_in_a_newline(s3, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, f"{s3.env[name]}\n")
    assert opened(s3.location(), s3.endpoint).create("file", b"")


def test_a_mistaken_endpoint_is_named_without_its_password(s3, monkeypatch):
    location = s3.location()
    with_bucket = f"{s3.endpoint}/{location.split('/')[2]}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", with_bucket.replace("//", "//id:hunter2@"))
    with pytest.raises(StoreRefusedError, match=r"check storage\.s3\.endpoint") as error:
        opened(location, None).files("")
    assert "hunter2" not in str(error.value)
