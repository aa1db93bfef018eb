import json

import pytest

from evalfleet.control.bridge.state import identity
from evalfleet_api.errors import PermanentError


def test_a_bridge_is_known_by_its_state(tmp_path):
    assert identity(tmp_path / "a") == identity(tmp_path / "a") != identity(tmp_path / "b")
    assert json.loads((tmp_path / "a/state.json").read_text())["formatVersion"] == 1


def test_the_state_of_a_newer_release_is_refused_and_kept(tmp_path):
    (tmp_path / "state.json").write_text('{"formatVersion": 2}')
    with pytest.raises(PermanentError, match="newer evalfleet"):
        identity(tmp_path)
    assert (tmp_path / "state.json").read_text() == '{"formatVersion": 2}'
