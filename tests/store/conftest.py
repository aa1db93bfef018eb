import os
from pathlib import Path

import pytest

from evalfleet_api.storage import S3
from evalfleet_store.outages import Patience
from evalfleet_store.storage import FileStorage, open_storage
from support.gateway import Gateway
from support.local import Project
from support.s3 import S3Server


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # In one process they share a server, which is slow to start.
    for item in items:
        if item.path.parent == Path(__file__).parent and item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.xdist_group("s3"))


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The server, with its keys and its endpoint in the environment, and no others."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in (s3_server.env | {"no_proxy": "*"}).items():
        monkeypatch.setenv(name, value)
    return s3_server


@pytest.fixture
def gateway(s3):
    with Gateway(s3) as gateway:
        yield gateway


@pytest.fixture
def bucket(s3, gateway, tmp_path):
    """An empty prefix, behind the gateway."""
    return open_storage(tmp_path, s3.location(), S3(endpoint=gateway.endpoint), patience=Patience(30))


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def storage(request, tmp_path):
    return FileStorage(tmp_path / "root") if request.param == "folder" else request.getfixturevalue("bucket")


@pytest.fixture
def eager(monkeypatch):
    """Growing files are sent at once."""
    monkeypatch.setattr("evalfleet_store.s3.growing.SEND_SECONDS", 0.002)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.close()
