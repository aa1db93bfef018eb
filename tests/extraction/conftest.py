import pytest

from support.manifests import doubling_rows
from support.stages import Stages


@pytest.fixture
def stages(tmp_path):
    (tmp_path / "quiz.jsonl").write_text(doubling_rows(1))
    return Stages(tmp_path)
