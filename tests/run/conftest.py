import pytest

from support.contract import HeldEndpoint
from support.local import Project
from support.login_node import LoginNode


@pytest.fixture
def project(tmp_path):
    # Quotes, spaces and a dollar sign, which must stay text in every command.
    folder = tmp_path / 'it\'s a "$HOME" folder'
    folder.mkdir()
    project = Project(folder)
    yield project
    project.close()


@pytest.fixture
def login_node(scheduler, project):
    """Gives a place that submits to a type of runner."""
    with HeldEndpoint() as endpoint:
        yield lambda kind: LoginNode(project, scheduler(kind), endpoint)
