"""The API server stores JSON that is nested 10,000 deep, which json and kopf parse and copy by recursion."""

import sys


def allow_deep_bodies() -> None:
    """Or one such run would fail every listing that it is in."""
    sys.setrecursionlimit(50_000)
