import json

import pytest

from evalfleet.commands.cli import main
from support.deciding import Nights


@pytest.fixture
def nights(tmp_path, endpoint):
    return Nights(tmp_path, endpoint)


@pytest.fixture
def compare(capsys):
    def compare(*words, expect=0):
        code = main(["compare", *map(str, words)])
        printed = capsys.readouterr()
        assert code == expect, printed.err
        if expect:
            return printed.err
        return json.loads(printed.out) if "json" in words else printed.out

    return compare
