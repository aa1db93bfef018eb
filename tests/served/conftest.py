import pytest

from support.endpoint import Endpoint
from support.local import Project


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        yield server


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.quiz(40)
    yield project
    project.close()
