import pytest

from support.local import Project


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.quiz(40)
    yield project
    project.close()
