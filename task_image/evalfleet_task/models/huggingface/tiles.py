"""Cut a step into forward passes, and the attention of a pass into tiles.

Were each token to attend to the whole cache under a mask, the work would grow with the square of the
batch. A *tile* is a few neighbouring tokens, and just the keys that any of them sees. Tiles of like shape
form a *stack*, which is one call of the attention kernel.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalfleet_task.models.huggingface.tree import Span, Step

Indices = NDArray[np.int64]

# A larger tile copies a shared prefix less often, and masks more of what it computes.
_GROWING_QUERIES = 16
_JOINING_QUERIES = 128
_KEYS_BEYOND_LONGEST_ROW = 1024
# CUDA's kernel copies a mask whose width is no multiple of this.
_ALIGNMENT = 16


class Stack(NamedTuple):
    """One line for each tile, padded.

    A tile lists its keys depth first. So the query at place `p` among them sees key `k` if
    `k <= p < until[k]`.
    """

    # Which of the pass's tokens they are. Padding is -1.
    queries: Indices
    places: Indices
    # Their slots.
    keys: Indices
    until: Indices


class Pass(NamedTuple):
    tokens: Indices
    positions: Indices
    slots: Indices
    stacks: list[Stack]


def passes(step: Step, most_tokens: int) -> Iterator[Pass]:
    kinds: list[list[Span]] = [[], []]
    room = most_tokens
    for kind, spans in enumerate(step):
        for span in spans:
            while span.start < span.end:
                if not room:
                    yield _pass(*kinds)
                    kinds, room = [[], []], most_tokens
                part, span = _split(span, room)
                kinds[kind].append(part)
                room -= part.end - part.start
    yield _pass(*kinds)


def _split(span: Span, size: int) -> tuple[Span, Span]:
    tokens, slots, start, end, shared = span
    cut = min(end, start + size)
    return Span(tokens, slots, start, cut, shared), Span(tokens, slots, cut, end, cut)


def _pass(growing: list[Span], joining: list[Span]) -> Pass:
    tokens: list[int] = []
    positions: list[int] = []
    slots: list[int] = []
    stacks = []
    # Long prompts get larger tiles, so that their keys are not copied too often.
    joining_queries = max(_JOINING_QUERIES, max((span.end for span in joining), default=0) // 4)
    for spans, queries in ((growing, _GROWING_QUERIES), (joining, joining_queries)):
        if spans:
            stacks.append(_stack(_tiles(spans, queries), first=len(tokens)))
        for span in spans:
            tokens += span.tokens[span.start : span.end]
            positions += range(span.start, span.end)
            slots += span.slots[span.start : span.end]
    return Pass(np.array(tokens), np.array(positions), np.array(slots), stacks)


def _tiles(spans: Sequence[Span], most_queries: int) -> list[list[Span]]:
    most_keys = max(span.end for span in spans) + _KEYS_BEYOND_LONGEST_ROW
    tiles: list[list[Span]] = []
    room = keys = 0
    for span in spans:
        while span.start < span.end:
            if not room or keys + min(span.end, span.start + room) - span.shared > most_keys:
                tiles.append([])
                span, room, keys = span._replace(shared=0), most_queries, 0
            part, span = _split(span, room)
            tiles[-1].append(part)
            room, keys = room - (part.end - part.start), keys + part.end - part.shared
    return tiles


def _stack(tiles: list[list[Span]], first: int) -> Stack:
    height = max(sum(span.end - span.start for span in tile) for tile in tiles)
    width = max(sum(span.end - span.shared for span in tile) for tile in tiles)
    width += -width % _ALIGNMENT
    queries, places = np.full((len(tiles), height), -1), np.zeros((len(tiles), height), np.int64)
    keys, until = np.empty((len(tiles), width), np.int64), np.zeros((len(tiles), width), np.int64)
    counting = np.arange(width)
    # The place among the keys of each token of the row in hand.
    trail = np.empty(width, np.int64)
    for line, tile in enumerate(tiles):
        asked = listed = depth = 0
        for _, slots, start, end, shared in tile:
            until[line, trail[shared:depth]] = listed
            keys[line, listed : listed + end - shared] = slots[shared:end]
            trail[shared:end] = counting[listed : listed + end - shared]
            places[line, asked : asked + end - start] = trail[start:end]
            asked, listed, depth = asked + end - start, listed + end - shared, end
        until[line, trail[:depth]] = listed
        # A slot that has been written, because a masked NaN would still spoil the sum.
        keys[line, listed:] = keys[line, 0]
        queries[line, :asked] = range(first, first + asked)
        first += asked
    return Stack(queries, places, keys, until)
