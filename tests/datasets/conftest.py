import json

import pytest

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_task.datasets import Definition, load_dataset


@pytest.fixture
def load(tmp_path):
    """Load rows, or a file's text or bytes, with the manifest's fields as keywords."""

    def load(content, *, seed=0, **fields):
        fields = {"name": "quiz", "path": "quiz.jsonl", "prompt": "{{ q }}", "answer": "{{ a }}"} | fields
        fields = {name: value for name, value in fields.items() if value is not None}
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        if content is not None:
            (tmp_path / fields["path"]).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_dataset(Definition(Dataset.model_validate(fields)), tmp_path, seed).examples

    return load


@pytest.fixture
def refusal(load):
    def refusal(content, **fields):
        with pytest.raises(InvalidInputError) as caught:
            load(content, **fields)
        return str(caught.value)

    return refusal
