"""What every kind of storage promises."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from evalfleet_store.storage import read_bytes, write_bytes
from support.waiting import wait_until


def test_what_is_absent_is_empty(storage):
    assert (storage.exists("a"), storage.files("a"), storage.folders()) == (False, [], [])
    storage.delete("a")
    with pytest.raises(FileNotFoundError):
        storage.reader("a")


def test_files_are_listed_by_folder_and_not_by_the_start_of_a_name(storage):
    for path in ("m/b/2", "m/a", "m-2/a", "m.json", "m/.hidden", "模型 +1/é%2F&.json"):
        write_bytes(storage, path, path.encode())
    assert storage.files("m") == ["m/a", "m/b/2"]
    assert storage.files("") == ["m-2/a", "m.json", "m/a", "m/b/2", "模型 +1/é%2F&.json"]
    assert storage.folders() == ["m", "m-2", "模型 +1"]
    assert storage.child("m").files("b") == ["b/2"]
    assert storage.child("m").location == f"{storage.location}/m"
    assert read_bytes(storage, "模型 +1/é%2F&.json") == "模型 +1/é%2F&.json".encode()
    assert [storage.exists(path) for path in ("m", "m/a", "m/b", "m.js", "m-")] == [True] * 3 + [False] * 2


def test_a_file_is_replaced_whole_or_not_at_all(storage):
    def write_half():
        with storage.writer("a") as file:
            file.write(b"ha")
            raise KeyError

    write_bytes(storage, "a", b"old")
    with pytest.raises(KeyError):
        write_half()
    assert read_bytes(storage, "a") == b"old"
    write_bytes(storage, "a", b"")
    assert read_bytes(storage, "a") == b""
    storage.delete("a")
    assert not storage.exists("a")


def test_of_many_who_create_a_file_one_does(storage):
    with ThreadPoolExecutor(8) as pool:
        made = list(pool.map(lambda number: storage.create("a/b", b"%d" % number), range(8)))
    assert made.count(True) == 1
    assert read_bytes(storage, "a/b") == b"%d" % made.index(True)


def test_a_growing_file_has_one_writer_and_is_stored_though_nothing_more_comes(storage):
    file = storage.appender("a/log")
    file.append(b"one\n")
    with pytest.raises(FileExistsError):
        storage.appender("a/log")
    wait_until(lambda: read_bytes(storage, "a/log") == b"one\n", "the line", timeout=30, interval=0.2)
    assert storage.files("a") == ["a/log"]
    file.append(b"two\n")
    file.close()
    assert read_bytes(storage, "a/log") == b"one\ntwo\n"
