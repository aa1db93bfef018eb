"""Splits a reply into lines and sentences, and gives each sentence a role."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Literal

from evalfleet_task.extraction.edits import Span
from evalfleet_task.extraction.words import Words

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

Block = Literal["text", "heading", "item", "quotation"]
# `others` is reported speech, or what the writer would say in a hypothetical case.
Role = Literal["own", "check", "note", "others"]

_BLOCKS: dict[str, Block] = {
    "heading_open": "heading",
    "list_item_open": "item",
    "blockquote_open": "quotation",
}
# Markup with no word after it is kept, since it may be the answer itself.
_MARKUP = re.compile(r"(?:[ \t]*+(?:#{1,6}+ |>|[-*+•] ))*+(?=.*\w)|")
_STEP = re.compile(r"[ \t]*+\d{1,2}[.)] ++(?=\S)")
_END = re.compile(
    r"[.!?…][\"')]?(?<!\b(?:st|dr|mr|ms|vs|rs|ca)\.)(?<!\b(?:mrs|e\.g|i\.e|mio|тыс)\.)(?<!approx\.)(?= )"
    r"|[。।]|[!?](?=[^\x00-\x7f])"
)
_LABEL = re.compile(r"[^(]*:|.{1,30}\w\Z")
_MAY_HAVE_BLOCKS = re.compile(r"^ *+(?:[#>*+-]|\d++[.)]|```|~~~)", re.MULTILINE)
# A footnote, and a sentence in brackets, are notes too.
_OPENS_ROLE = r"[\W_]{0,9}?(?:(?P<check><check>)|<note>)|\[\^?\d+\]:? \S|\([^()]{12,}\)?\.?$"


@dataclass(frozen=True, slots=True)
class Sentence:
    span: Span
    # The sentence's line, without the markup of a heading, a list item or a quotation.
    line: Span
    block: Block
    role: Role
    opens_paragraph: bool


def sentences(source: str, lowered: str, words: Words, unbroken: Sequence[Span]) -> list[Sentence]:
    """`lowered` is the plain text of `source`, line for line. No sentence ends inside an `unbroken` span."""
    found: list[Sentence] = []
    # A heading's role lasts until the next heading. Other roles last to the end of their paragraph.
    section: Role = "own"
    passage: Role = "own"
    leads_in = False
    for line, block, opens_paragraph in _lines(source, lowered):
        if block == "heading":
            section = passage = "own"
        elif found and block == "quotation" != found[-1].block and _introduces(found[-1], lowered, words):
            passage = "others"
        elif found and _ends_passage(lowered, found[-1], block, opens_paragraph and not leads_in):
            passage = "own"
        for span in _split(lowered, line, unbroken):
            own = _role(lowered, span, words, is_title=block == "heading")
            role = own if own != "own" and passage != "others" else passage
            # "Note that 9 are left" may be a step of the working. Only a label passes its role on.
            if role != "note" or block == "heading" or _LABEL.match(lowered, *span):
                passage = role
            role = section if role == "own" else role
            found.append(Sentence(span, line, block, role, opens_paragraph and span.start == line.start))
        section = passage if block == "heading" else section
        last = lowered[line.end - 1]
        leads_in = block != "quotation" and (last == ":" or (passage != "own" and last.isalpha()))
    return found


def _role(lowered: str, span: Span, words: Words, *, is_title: bool) -> Role:
    """The role that a sentence gives to itself and to the text after it."""

    def has(template: str) -> bool:
        return words[template].search(lowered, *span) is not None

    if lowered.endswith(" be", *span) and has("<if>") and has("<would>"):
        return "others"
    if (is_title or lowered[span.end - 1] == ":") and not has("<but>"):
        if has("<others>") or (has("<if>") and (is_title or has("<would>"))):
            return "note" if is_title else "others"
        if has("<elsewhere>"):
            return "note"
    opening = words[_OPENS_ROLE].match(lowered, *span)
    return "own" if opening is None else "check" if opening["check"] else "note"


def _ends_passage(lowered: str, above: Sentence, block: Block, opens_paragraph: bool) -> bool:
    """A list continues over blank lines. Reported speech ends with its list or its quotation marks."""
    if above.block == block == "item":
        return False
    is_cited = above.block == "item" or re.fullmatch(r'"[^"]+"', lowered[slice(*above.line)]) is not None
    is_resumed = above.role == "others" and block == "text" and is_cited
    return opens_paragraph or is_resumed or above.block == "quotation" != block


def _introduces(before: Sentence, lowered: str, words: Words) -> bool:
    """Whether a quotation or code block is introduced as cited text, and not as the writer's conclusion."""
    if lowered[before.span.end - 1] in ".!?。" or before.block == "heading":
        return bool(words["<others>"].search(lowered, *before.span))
    is_own = words[r"<so>|<answer verdict rating>\W*$"].search(lowered, *before.span)
    return not is_own or bool(words["<others>"].search(lowered, *before.span))


def _lines(source: str, lowered: str) -> Iterator[tuple[Span, Block, bool]]:
    raw = source.split("\n")
    blocks = _blocks(source, raw)
    is_numbered = sum(bool(_STEP.match(line)) for line in lowered.split("\n")) > 1
    start, opens_paragraph = 0, True
    for text, block in zip(lowered.split("\n"), blocks, strict=True):
        markup = _MARKUP.match(text) if block != "text" else None
        skipped = markup.end() if markup else 0
        if (is_numbered or block == "heading") and (step := _STEP.match(text, skipped)):
            skipped = step.end()
        content = text[skipped:].strip()
        if block is None or not content.strip("-=_|: "):
            opens_paragraph = opens_paragraph or block is not None
        else:
            first = start + text.index(content, skipped)
            yield Span(first, first + len(content)), block, opens_paragraph
            opens_paragraph = False
        start += len(text) + 1


def _blocks(source: str, lines: list[str]) -> list[Block | None]:
    """The block type of each line, or None for a fence."""
    blocks: list[Block | None] = ["text"] * len(lines)
    for token in _parser().parse(source) if _MAY_HAVE_BLOCKS.search(source) else ():
        numbers = range(*token.map) if token.map else range(0)
        if token.type == "fence":
            for number in numbers:
                blocks[number] = None if lines[number].lstrip(" >").startswith(token.markup) else "quotation"
        elif block := _BLOCKS.get(token.type):
            for number in numbers:
                # Markdown lets an unindented line continue a quotation or an item, but writers do not mean
                # that.
                is_inside = number == numbers[0] or lines[number].startswith((" ", ">"))
                if is_inside and blocks[number] != "quotation":
                    blocks[number] = block
    return blocks


@cache
def _parser() -> "MarkdownIt":
    # Every task imports this module, and few of them meet Markdown.
    from markdown_it import MarkdownIt

    # In replies, indented text is not code, and a line of dashes does not make a heading.
    return MarkdownIt().disable(["inline", "text_join", "code", "lheading", "html_block", "reference"])


def _split(lowered: str, line: Span, unbroken: Sequence[Span]) -> Iterator[Span]:
    start = line.start
    for stop in _END.finditer(lowered, *line):
        # The full stop after a choice's letter does not end a sentence.
        if stop.start() > max(start, line.start + lowered[line.start].isalpha()) and not any(
            span.start <= stop.start() < span.end - 1 for span in unbroken
        ):
            yield Span(start, stop.end())
            start = line.end - len(lowered[stop.end() : line.end].lstrip())
    if start < line.end:
        yield Span(start, line.end)
