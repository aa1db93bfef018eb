import pytest

from support.local import Project
from support.manifests import doubling_rows
from support.stages import Stages


@pytest.fixture
def stages(tmp_path):
    (tmp_path / "quiz.jsonl").write_text(doubling_rows(20))
    return Stages(tmp_path)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.close()
