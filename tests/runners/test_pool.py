import pytest

from evalfleet.control.runners.gpu_pool import GpuPool, share_of_machine
from evalfleet_api.errors import InvalidInputError


def test_tasks_spread_over_gpus_before_they_share_and_share_only_with_the_willing():
    pool = GpuPool("ab")
    assert pool.claim("alone", 1, 1, "run")
    assert [pool.claim(name, 1, 2, "run") for name in "xyz"] == [True, True, False]
    assert [pool.devices_of(name) for name in ("alone", "x", "y")] == [["a"], ["b"], ["b"]]


def test_another_runs_small_tasks_do_not_starve_a_large_one():
    now = 0
    pool = GpuPool("ab", lambda: now)
    assert pool.claim("small", 1, 1, "many")
    assert not pool.claim("large", 2, 1, "one")
    assert not pool.claim("next", 1, 1, "many")
    assert pool.release("small") == ["one", "many"]
    assert [pool.claim("next", 1, 1, "many"), pool.claim("large", 2, 1, "one")] == [False, True]

    # A run that has gone keeps its place only for a while.
    pool.release("large")
    assert not pool.claim("later", 1, 1, "third")
    now = 31
    assert pool.claim("later", 1, 1, "third")


def test_a_task_that_can_never_fit_does_not_wait_and_is_refused_with_the_remedy():
    pool = GpuPool(["7"])
    assert pool.claim("huge", 2, 4, "run")
    with pytest.raises(InvalidInputError, match="offers 1; lower gpus, or list more devices"):
        pool.check("m", 2)


def test_cores_are_shared_unless_the_user_has_chosen(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [share_of_machine([], peers).get("OMP_NUM_THREADS") for peers in (1, 3, 99)] == [
        None,
        "5",
        "1",
    ]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert "OMP_NUM_THREADS" not in share_of_machine([], 3)
