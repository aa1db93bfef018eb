"""What a newer release has left of its launch is neither misread nor taken for absent."""

import json

import pytest

from evalfleet_api.errors import PermanentError
from evalfleet_store.ownership.leases import Holder, Lease
from evalfleet_store.storage import FileStorage
from support.manifests import doubling, served

NEWER = '{"formatVersion": 2}'


def leased(folder):
    return Lease(FileStorage(folder), Holder.launcher(folder), print)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["launch.json", "an-attempt/job.json"])
def test_a_run_starts_nothing_beside_the_jobs_of_a_newer_release(project, endpoint, name):
    project.quiz(2)
    project.write(models=[served(endpoint.url)], datasets=[doubling()])
    file = project.folder / "outputs/quiz-run/trial/attempts" / name
    file.parent.mkdir(parents=True)
    file.write_text(NEWER)
    assert f"{name} was written by a newer evalfleet" in project.run("-r", "trial", expect=1).stderr
    assert (file.read_text(), list(project.folder.rglob("task.json"))) == (NEWER, [])


def test_a_lease_has_a_version_and_a_newer_one_is_not_taken_over(tmp_path):
    file = tmp_path / "attempts/owner-1"
    leased(tmp_path)
    assert json.loads(file.read_text())["formatVersion"] == 1
    file.write_text(NEWER)
    with pytest.raises(PermanentError, match="owner-1 was written by a newer evalfleet"):
        leased(tmp_path)
    assert file.read_text() == NEWER
