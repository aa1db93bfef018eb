import pytest

from support.harness import without_hub
from support.manifests import doubling_rows
from support.stages import Stages


@pytest.fixture
def stages(tmp_path):
    (tmp_path / "tasks").mkdir()
    (tmp_path / "quiz.jsonl").write_text(doubling_rows(8))
    with without_hub(tmp_path):
        yield Stages(tmp_path)
