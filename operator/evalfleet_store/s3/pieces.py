"""Stores a growing file as objects, which cannot grow.

While the file grows, its own object is empty, and its bytes are in pieces named `<key>~<end>-<start>`. A new
piece absorbs the last ones once it is as large as they are. So a file has few pieces, and each byte is sent
only a few times. A piece's content never changes, so a request that arrives late does no harm. The end comes
first in the name, so that a piece sorts after those that it replaces, and a listing cannot miss both.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

MARK = "~"
# Sending a piece holds up the next answers, and its bytes are kept in memory until it is this large.
LARGEST_BYTES = 16 * 2**20
_NAME = re.compile(rf".*{MARK}(\d{{15}})-(\d{{15}})", re.DOTALL)


class Piece(NamedTuple):
    start: int
    end: int

    def key(self, file: str) -> str:
        return f"{file}{MARK}{self.end:015d}-{self.start:015d}"


def piece_named(key: str) -> Piece | None:
    match = _NAME.fullmatch(key)
    return Piece(int(match[2]), int(match[1])) if match else None


def mergeable(stored: Sequence[Piece], end: int) -> list[Piece]:
    """The last pieces, which a piece that reaches to `end` could still absorb."""
    return [piece for piece in stored if end - piece.start <= LARGEST_BYTES]


def next_piece(stored: Sequence[Piece], sent: int, end: int) -> Piece:
    """The piece that takes a file from `sent` bytes to `end`."""
    outgrown = (piece for piece in mergeable(stored, end) if piece.end - piece.start <= end - piece.end)
    return Piece(next((piece.start for piece in outgrown), sent), end)


def cover(found: Iterable[Piece]) -> list[Piece]:
    """The pieces that make up a file, in order. Those that were replaced but not removed are left out.

    Two overlap where a piece was stored, but its reply was lost, and the file then outgrew it.
    """
    chosen: list[Piece] = []
    for piece in sorted(found, key=lambda piece: (piece.start, -piece.end)):
        if not chosen or piece.end > chosen[-1].end:
            chosen.append(piece)
    return chosen
