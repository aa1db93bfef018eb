import pytest

from support.tiny_models import tiny_model


@pytest.fixture
def folder(tmp_path):
    return tiny_model(tmp_path / "model")


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """For tests that leave the files as they are."""
    return tiny_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session", params=["llama", "gemma2", "mamba"])
def each_batching(request, tmp_path_factory):
    """A model for each way of batching: shared prefixes, padded rows, rows of equal length."""
    return tiny_model(tmp_path_factory.mktemp(request.param), architecture=request.param)
