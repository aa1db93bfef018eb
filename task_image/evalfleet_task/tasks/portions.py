"""Handing an engine a dataset's requests a portion at a time, so that memory does not grow with the rows."""

from collections.abc import Iterable, Iterator, Sequence

from evalfleet_store.requests import LikelihoodRequest, Request

# About eight million tokens. An engine shares prefixes and fills batches only within a portion.
PORTION_CHARACTERS = 32_000_000
# What a request's objects take besides its text.
_OVERHEAD = 300


def portions(rows: Iterable[Sequence[Request]], wanted: dict[str, None]) -> Iterator[list[Request]]:
    """Each request whose key is `wanted`, which is used up. No row is split, and no portion is empty."""
    portion: list[Request] = []
    size = 0
    for row in rows:
        for request in row:
            if request.key in wanted:
                del wanted[request.key]
                portion.append(request)
                size += _OVERHEAD + _length(request)
        if size >= PORTION_CHARACTERS:
            yield portion
            portion, size = [], 0
    if portion:
        yield portion


def _length(request: Request) -> int:
    if isinstance(request, LikelihoodRequest):
        return len(request.context) + len(request.continuation)
    if isinstance(request.prompt, str):
        return len(request.prompt)
    return sum(_OVERHEAD + len(message["content"]) for message in request.prompt)
