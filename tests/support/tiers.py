"""What happens to tests that this machine cannot run."""

import os
from typing import NoReturn

import pytest


def enabled(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes")


def unavailable(reason: str) -> NoReturn:
    """Skip, saying why; but fail under CI=true, where a skip would pass for a success."""
    __tracebackhide__ = True
    if enabled("CI"):
        pytest.fail(f"{reason} (not skipped, because CI is set)", pytrace=False)
    pytest.skip(reason)
