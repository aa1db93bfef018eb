import pytest

from support.deciding import Nights


@pytest.fixture
def nights(tmp_path, endpoint):
    return Nights(tmp_path, endpoint)
