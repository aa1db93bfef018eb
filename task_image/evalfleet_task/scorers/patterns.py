"""The part of a reply that a user's pattern picks."""

import re

from evalfleet_api.scorers import Scorer


def extract(settings: Scorer, output: str) -> str | None:
    """Of the last match, the first group that took part, or all of it. With no pattern, the whole reply."""
    if settings.pattern is None:
        return output
    matches = list(re.finditer(settings.pattern, output, re.IGNORECASE if settings.ignore_case else 0))
    if not matches:
        return None
    return next((group for group in matches[-1].groups() if group is not None), matches[-1][0])
