"""A test that compares with published data must not vanish unnoticed."""

import pytest

from support import shared


def test_only_the_absence_of_the_whole_folder_skips_a_test(tmp_path, monkeypatch):
    monkeypatch.setattr(shared, "SHARED", tmp_path / "shared")

    def outcome(path):
        with pytest.raises((pytest.skip.Exception, pytest.fail.Exception)) as raised:
            shared.shared_file(path)
        return raised.type

    assert outcome("data/absent.jsonl") is pytest.skip.Exception
    present = shared.write_jsonl(tmp_path / "shared/data/present.jsonl", [])
    assert outcome("data/absent.jsonl") is pytest.fail.Exception
    assert shared.shared_file("data/present.jsonl") == present
