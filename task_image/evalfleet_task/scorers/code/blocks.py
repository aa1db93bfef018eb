"""Splits a reply into the blocks that may be code."""

import re
from typing import NamedTuple

# A fence may follow prose on its line, and one that closes may follow code.
_OPENING = re.compile(
    r"(?:(?P<indent>[ \t]*)|[^`]*[^`\s] ?)(?P<fence>`{3,}|~{3,}(?!~)) ?(?P<tag>[\w+#-]*)[^`]*"
)
_PYTHON = re.compile(r"(i?python|py)[\d.]*|", re.IGNORECASE)
_DOCSTRING = re.compile(r"\"\"\"|'''")


class Block(NamedTuple):
    text: str
    is_fenced: bool
    # The reply ends inside this block.
    is_cut_off: bool


def blocks_of(reply: str) -> list[Block]:
    """The blocks in order, without those tagged as another language. A fence need not be closed."""
    blocks: list[Block] = []
    lines: list[str] = []
    opening: re.Match[str] | None = None
    is_in_string = False

    def close(*, is_last: bool = False) -> None:
        if opening is None or _PYTHON.fullmatch(opening["tag"]):
            blocks.append(Block("\n".join(lines), opening is not None, is_last))
        lines.clear()

    for line in reply.split("\n"):
        bare = line.rstrip()
        # Fences inside a docstring are indented. A fence at the margin ends even an unclosed string.
        is_quoted = is_in_string and line[:1].isspace()
        if opening is None and not is_quoted and (found := _opening(bare)):
            close()
            opening, is_in_string = found, False
        elif opening and not is_quoted and bare.endswith(opening["fence"]):
            lines.append(bare.rstrip(opening["fence"][0]).removeprefix(opening["indent"] or ""))
            close()
            opening, is_in_string = None, False
        else:
            lines.append(line.removeprefix(opening["indent"] or "") if opening else line)
            is_in_string ^= len(_DOCSTRING.findall(line)) % 2 == 1
    close(is_last=True)
    return [block for block in blocks if block.text.strip()]


def _opening(line: str) -> re.Match[str] | None:
    found = _OPENING.fullmatch(line) if len(line) < 1000 else None
    # After other text, backticks may be in a string, so they open a fence only if just a tag follows.
    return found if found and (found["indent"] is not None or found.end("tag") == len(line)) else None
