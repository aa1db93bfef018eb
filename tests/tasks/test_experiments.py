import pytest

from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_store.experiment import choose_experiment
from evalfleet_store.storage import FileStorage, write_bytes
from support.manifests import doubling, served

SPEC = EvalRunSpec.model_validate({"models": [served("http://llm/v1")], "datasets": [doubling()]})
NOON = "20260903_120000"


def choose(folder, name, *, owner="run", new=False, planned=True, refused=False):
    experiment = choose_experiment(FileStorage(folder), SPEC, name, owner=owner, new=new)
    if refused:
        experiment.note_refusal()
    if planned:
        write_bytes(experiment.storage, "configs/p/plan.json", b"{}")
    return experiment.name


def test_launches_in_one_second_get_directories_of_their_own_and_a_retry_finds_its_own(tmp_path):
    names = [choose(tmp_path, NOON, owner=owner, new=True) for owner in "abab"]
    assert names == [NOON, f"{NOON}-2"] * 2


@pytest.mark.parametrize(
    ("made", "latest"),
    [
        (["20260904_000000", NOON, "zebra"], "20260904_000000"),
        ([f"{NOON}-10", f"{NOON}-9", NOON], f"{NOON}-10"),
        (["zebra", "aardvark"], "aardvark"),
    ],
)
def test_latest_is_the_last_timestamp_and_never_a_stray_or_refused_folder(tmp_path, made, latest):
    for name in made:
        choose(tmp_path, name)
    choose(tmp_path, "20270101_000000", planned=False, refused=True)
    (tmp_path / "20280101_000000").mkdir()
    (tmp_path / "zzz.txt").touch()
    assert choose(tmp_path, "latest") == latest


@pytest.mark.parametrize("then", [{"planned": False}, {"planned": True, "refused": True}])
def test_one_that_was_interrupted_while_planning_or_mended_since_is_the_latest(tmp_path, then):
    choose(tmp_path, NOON)
    choose(tmp_path, "20270101_000000", **then)
    assert choose(tmp_path, "latest") == "20270101_000000"
