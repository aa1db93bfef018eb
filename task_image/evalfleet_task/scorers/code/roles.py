"""The role that a reply gives each piece of its code: the answer, an alternative, a mistake, and so on.

Skipping the last version could credit a reply whose real answer is wrong. So skipping takes explicit words,
while any hint of a correction is enough to choose the last version.
"""

import re
from enum import IntEnum
from typing import NamedTuple

from evalfleet_task.extraction.words import words_of
from evalfleet_task.scorers.code import cues

# Only this many characters of the text around code are searched.
_NEAR = 2000
_HEADING = re.compile(r"(#{1,6}) |\*\*[^*]+\*\*:?$")
_ITEM = re.compile(r"(?:\*\*)?(?:[-*•]|\d+[.)]) ")
# These outline levels rank below Markdown's six levels of heading.
_BOLD_LEVEL, _LIST_LEVEL, _BOLD_ITEM_LEVEL = 7, 8, 9


class Role(IntEnum):
    MISTAKE = 0
    # Code for a reader with some particular need or tool: "If you have a GPU".
    OFFER = 1
    DRAFT = 2
    ALTERNATIVE = 3
    PLAIN = 4
    CORRECTION = 5
    FINAL = 6


class Preference(NamedTuple):
    """A preference such as "I would go with the first version"."""

    # The zero-based index of the version, or -1 for the last.
    position: int
    is_for: bool


class Outline:
    """Tracks a reply's headings, since one such as "Common mistakes" applies to all the code under it."""

    def __init__(self) -> None:
        self._headings: dict[int, str] = {}

    def role_of(self, before: str, comments: str, code: str, after: str) -> Role:
        """`before` and `after` are the prose up to the neighbouring code, and `comments` stand above it."""
        before = before[-_NEAR:]
        introduction = self._introduction(before)
        said, labelled = _named(introduction), _named([_plain(comments[-_NEAR:])])
        if labelled is None and cues.FLAG.search(code[:_NEAR].lower()):
            labelled = Role.MISTAKE
        if said is None or (labelled is not None and said < Role.CORRECTION):
            said = Role.PLAIN if labelled is None else labelled
        if said >= Role.CORRECTION:
            return said
        prose = _plain(before)
        if said >= Role.DRAFT and (cues.FAULT.search(prose) or cues.RETRACTION.search(prose)):
            return Role.CORRECTION
        remark = _plain(after.strip()[:_NEAR].partition("\n\n")[0])
        if said == Role.MISTAKE or cues.REJECTION.search(remark):
            return Role.MISTAKE
        by_words = _in_any_language(next(filter(None, introduction), ""))
        if said == Role.PLAIN and by_words is not None:
            return by_words
        is_endorsed = any(cues.FINAL.search(claim) and "this" in claim for claim in _claims(remark))
        return Role.FINAL if is_endorsed else said

    def _introduction(self, before: str) -> list[str]:
        """The last paragraph, followed by the headings above it from the innermost outwards."""
        self._headings = {level: text for level, text in self._headings.items() if cues.SEVERAL.search(text)}
        paragraph: list[str] = []
        is_closed = is_listed = False
        for line in map(str.strip, before.split("\n")):
            if not line:
                is_closed = True
            elif heading := _HEADING.match(line):
                self._open(
                    len(heading[1] or "") or (_BOLD_ITEM_LEVEL if _ITEM.match(line) else _BOLD_LEVEL), line
                )
                paragraph = []
            elif _ITEM.match(line):
                if paragraph and not is_listed and paragraph[-1].endswith(":"):
                    self._open(_LIST_LEVEL, paragraph[-1])
                paragraph, is_listed, is_closed = [line], True, False
            else:
                if is_listed or (is_closed and not cues.CARRIES_ON.fullmatch(_plain(line))):
                    paragraph = []
                paragraph.append(line)
                is_listed = is_closed = False
        if paragraph and not is_listed:
            self._headings.pop(_LIST_LEVEL, None)
        *earlier, last = _sentences(_plain("\n".join(paragraph))) or [""]
        # In "That is a common mistake. Try:", the mistake is the code above.
        own = [
            sentence
            for sentence in earlier
            if not cues.LOOKING_BACK.match(sentence) or cues.RETRACTION.search(sentence)
        ]
        return ["\n".join([*own, last]), *reversed(self._headings.values())]

    def _open(self, level: int, line: str) -> None:
        self._headings = {above: text for above, text in self._headings.items() if above < level}
        self._headings[level] = _plain(line)


def preferences_in(prose: str) -> list[Preference]:
    """What the prose says for or against versions that it names by their order."""
    return [
        Preference(cues.ORDINALS[found["word"]] if found["word"] else int(found["digit"]) - 1, is_for)
        for claim in _claims(_plain(prose[:_NEAR]))
        for is_for, patterns in ((True, cues.FOR_THE_NTH), (False, cues.AGAINST_THE_NTH))
        for pattern in patterns
        for found in pattern.finditer(claim)
        # In a reply that fixes the user's code, "the original" means the user's code.
        if is_for or found["word"] != "original"
    ]


def _named(texts: list[str]) -> Role | None:
    """The role that the first text with a cue gives the code. Within a text, later cues win."""
    if not texts:
        return None
    text, outer = texts[0], _named(texts[1:])

    def last(pattern: re.Pattern[str]) -> int:
        return max((found.end() for found in pattern.finditer(text)), default=0)

    mistake, fix, improvement, final = map(last, (cues.MISTAKE, cues.FIX, cues.IMPROVEMENT, cues.FINAL))
    offer, alternative, draft, remedy = map(last, (cues.OFFER, cues.ALTERNATIVE, cues.DRAFT, cues.REMEDY))
    is_retracted = bool(cues.RETRACTION.search(text))
    if mistake > max(fix, improvement, final) and not is_retracted:
        return Role.PLAIN if remedy > mistake else Role.MISTAKE
    # "If you have NumPy, I recommend this optimized version:" is still only an offer.
    closing = len(text) - len(_sentences(text)[-1]) if text else 0
    if offer > min(closing, max(improvement, final)) and not (fix > closing or is_retracted):
        return Role.OFFER
    if final > alternative:
        return Role.FINAL
    if is_retracted or fix > min(closing, alternative):
        return Role.CORRECTION
    if alternative > min(closing, improvement):
        return Role.ALTERNATIVE if outer is None else min(outer, Role.ALTERNATIVE)
    if draft > improvement:
        return Role.PLAIN if remedy > draft else Role.DRAFT
    if improvement and outer not in (Role.OFFER, Role.ALTERNATIVE):
        return Role.CORRECTION
    return outer


def _in_any_language(introduction: str) -> Role | None:
    """A fallback on single words, for languages without cue phrases. The last word wins."""
    words = words_of(introduction)
    found = list(words["(?P<mended><mended mistake wait>)|<faulty>"].finditer(introduction))
    if found:
        return Role.CORRECTION if found[-1]["mended"] else Role.MISTAKE
    is_offer = words["<if>"].match(introduction) and not words.english["<if>"].match(introduction)
    return Role.OFFER if is_offer else None


def _plain(text: str) -> str:
    """The text in lower case, without Markdown, comment signs and inline code."""
    text = re.sub(r"`[^`\n]*`", "x", text.lower().replace("’", "'").replace("ï", "i").replace("：", ":"))
    text = re.sub(r"[—–]", " - ", re.sub(r"[*_]", "", text))
    lines = (re.sub(r"^[-#>=•⚠\ufe0f\s]*(?:\d+[.)] )?", "", line) for line in text.split("\n"))
    return "\n".join(" ".join(line.split()) for line in lines).strip()


def _sentences(text: str) -> list[str]:
    return [sentence for sentence in re.split(r"(?<=[.!?]) |\n|(?<=。)", text) if sentence]


def _claims(text: str) -> list[str]:
    """The sentences that set no condition, and introduce no further code."""
    return [item for item in _sentences(text) if not cues.HEDGE.search(item) and not item.endswith(":")]
