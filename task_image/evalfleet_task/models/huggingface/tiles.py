"""Cuts a step into forward passes, and the attention of a pass into tiles.

If each token attended to the whole cache under a mask, the work would grow with the square of the batch. A
*tile* is a few neighbouring tokens with only the keys that they see. Tiles of similar shape form a *stack*,
which is one call of the attention kernel.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalfleet_task.models.huggingface.sizing import Budget
from evalfleet_task.models.huggingface.tree import Span, Step

Indices = NDArray[np.int64]

# A larger tile copies a shared prefix less often, and masks more of what it computes.
_GROWING_QUERIES = 16
_JOINING_QUERIES = 128
_KEYS_BEYOND_LONGEST_ROW = 1024
# Less padding than this, in keys, is not worth another call of the kernel.
_CHEAP_PADDING = 2048
# CUDA's kernel copies a mask whose width is no multiple of this.
_ALIGNMENT = 16


class Stack(NamedTuple):
    """One line for each tile, padded.

    A tile lists its keys depth first. So the query at place `p` among them sees key `k` if
    `k <= p < until[k]`.
    """

    # Indices into the pass's tokens. Padding is -1.
    queries: Indices
    places: Indices
    # The slots of the keys.
    keys: Indices
    until: Indices


class Pass(NamedTuple):
    tokens: Indices
    positions: Indices
    slots: Indices
    stacks: list[Stack]


@dataclass
class _Tile:
    # The index of the tile's first query among the pass's tokens.
    first: int
    spans: list[Span] = field(default_factory=list)
    queries: int = 0
    keys: int = 0
    longest: int = 0

    def add(self, span: Span) -> None:
        self.spans.append(span)
        self.queries += span.end - span.start
        self.keys += span.end - span.shared
        self.longest = max(self.longest, span.end)


def passes(step: Step, budget: Budget) -> Iterator[Pass]:
    kinds: list[list[Span]] = [[], []]
    room = budget.fed
    for kind, spans in enumerate(step):
        for span in spans:
            while span.start < span.end:
                if not room:
                    yield _pass(kinds[0], kinds[1], budget.held)
                    kinds, room = [[], []], budget.fed
                part, span = _split(span, room)
                kinds[kind].append(part)
                room -= part.end - part.start
    yield _pass(kinds[0], kinds[1], budget.held)


def _split(span: Span, size: int) -> tuple[Span, Span]:
    tokens, slots, start, end, shared = span
    cut = min(end, start + size)
    return Span(tokens, slots, start, cut, shared), Span(tokens, slots, cut, end, cut)


def _pass(growing: list[Span], joining: list[Span], most_keys: int) -> Pass:
    tokens: list[int] = []
    positions: list[int] = []
    slots: list[int] = []
    stacks: list[Stack] = []
    # Long prompts get larger tiles, so that their keys are not copied too often.
    joining_queries = max(_JOINING_QUERIES, max((span.end for span in joining), default=0) // 4)
    for spans, queries in ((growing, _GROWING_QUERIES), (joining, joining_queries)):
        stacks += map(_stack, _alike(_tiles(spans, queries, first=len(tokens)), most_keys))
        for span in spans:
            tokens += span.tokens[span.start : span.end]
            positions += range(span.start, span.end)
            slots += span.slots[span.start : span.end]
    return Pass(np.array(tokens), np.array(positions), np.array(slots), stacks)


def _tiles(spans: Sequence[Span], most_queries: int, first: int) -> list[_Tile]:
    tiles = [_Tile(first)]
    for span in spans:
        while span.start < span.end:
            tile = tiles[-1]
            end = min(span.end, span.start + most_queries - tile.queries)
            is_wide = tile.keys + end - span.shared > max(tile.longest, end) + _KEYS_BEYOND_LONGEST_ROW
            if is_wide or tile.queries == most_queries:
                tiles.append(tile := _Tile(tile.first + tile.queries))
            part, span = _split(span, most_queries - tile.queries)
            tile.add(part if tile.spans else part._replace(shared=0))
    return tiles if spans else []


def _alike(tiles: list[_Tile], most_keys: int) -> Iterator[list[_Tile]]:
    """Groups tiles so that padding is small, and a group's keys can be copied at once."""
    tiles = sorted(tiles, key=lambda tile: tile.keys, reverse=True)
    first = 0
    for place, tile in enumerate(tiles):
        width = tiles[first].keys
        is_narrow = 3 * tile.keys < 2 * width and (width - tile.keys) * (len(tiles) - place) > _CHEAP_PADDING
        if place > first and (is_narrow or (place - first + 1) * width > most_keys):
            yield tiles[first:place]
            first = place
    if tiles:
        yield tiles[first:]


def _stack(tiles: list[_Tile]) -> Stack:
    height, width = max(tile.queries for tile in tiles), max(tile.keys for tile in tiles)
    width += -width % _ALIGNMENT
    queries, places = np.full((len(tiles), height), -1), np.zeros((len(tiles), height), np.int64)
    keys, until = np.empty((len(tiles), width), np.int64), np.zeros((len(tiles), width), np.int64)
    counting = np.arange(width)
    # For each token of the current row, its place among the keys.
    trail = np.empty(width, np.int64)
    for line, tile in enumerate(tiles):
        asked = listed = depth = 0
        for _, slots, start, end, shared in tile.spans:
            until[line, trail[shared:depth]] = listed
            keys[line, listed : listed + end - shared] = slots[shared:end]
            trail[shared:end] = counting[listed : listed + end - shared]
            places[line, asked : asked + end - start] = trail[start:end]
            asked, listed, depth = asked + end - start, listed + end - shared, end
        until[line, trail[:depth]] = listed
        # Pad with a slot that has been written, because a masked NaN would still spoil the sum.
        keys[line, listed:] = keys[line, 0]
        queries[line, :asked] = range(tile.first, tile.first + asked)
    return Stack(queries, places, keys, until)
