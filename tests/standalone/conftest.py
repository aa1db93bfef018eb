import pytest

from support.endpoint import Endpoint
from support.local import Project


@pytest.fixture
def project(tmp_path):
    # Quotes, spaces and a dollar sign, which must stay text in every command.
    folder = tmp_path / 'it\'s a "$HOME" folder'
    folder.mkdir()
    project = Project(folder)
    yield project
    project.close()


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        yield server
