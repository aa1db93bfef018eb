"""Omits the fields that an endpoint refuses, unless the manifest sets them explicitly."""

import re
from collections.abc import Collection, Mapping

from evalfleet_task.models.openai.dialects import Field

Fields = Mapping[str, Field]

_OBJECTS = re.compile(
    r"support|unknown|unrecogni[sz]ed|unexpected|deprecated|permitted|allowed|invalid|compatible|forbidden"
    r"|\b(only|must|should|cannot|can't|extra|not)\b",
    re.IGNORECASE,
)


class Negotiation:
    """A field is omitted from all requests only after one request has been answered without it.

    So an error about one row, which happens to name a field, changes no other row.
    """

    def __init__(self) -> None:
        self._accepted: set[tuple[str, str]] = set()
        self._refused: set[tuple[str, str]] = set()

    def refused(self, fields: Fields) -> set[str]:
        return {
            name for name, field in fields.items() if not field.written and _key(name, field) in self._refused
        }

    def answered(self, fields: Fields, left_out: Collection[str]) -> None:
        for name, field in fields.items():
            (self._refused if name in left_out else self._accepted).add(_key(name, field))

    def untried(self, fields: Fields, left_out: Collection[str]) -> list[str]:
        """The fields that were sent, and that the endpoint has never accepted."""
        sent = (name for name in fields if name not in left_out)
        return [name for name in sent if _key(name, fields[name]) not in self._accepted]


def named_in(complaint: str, names: Collection[str]) -> list[str]:
    """The fields that an error message objects to, in its order."""
    places = {name: found.start() for name in names if (found := _mention(name).search(complaint))}
    return sorted(places, key=places.__getitem__) if _OBJECTS.search(complaint) else []


def _mention(name: str) -> re.Pattern[str]:
    word = "[_ -]?".join(map(re.escape, name.split("_")))
    # A name such as stop or user is also an ordinary word, so it must be set off as a name.
    opening = r"\b" if "_" in name or name in ("temperature", "seed") else r"""(?:^|(?<=[`'"])|(?<=: ))"""
    # Skip mentions in an echo of the request, which names every field.
    return re.compile(rf"""{opening}{word}\b(?!\\?['"]\s*:\s*[-\d\[{{])""", re.IGNORECASE)


def _key(name: str, field: Field) -> tuple[str, str]:
    """Refusals are per value, as a model may take only one temperature. Seeds and lengths vary by row."""
    return name, "" if name in ("seed", "repeat_last_n") else repr(field.value)
