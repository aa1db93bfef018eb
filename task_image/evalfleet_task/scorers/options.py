"""Which choice a reply picks, in English or Chinese.

A capital letter counts only where the words around it make it a choice. In falling order of trust:
the whole reply, a stated answer, a verdict on one choice, a label that opens the reply, a lone mention.
Each letter is judged by a few characters on either side, so reading is linear in the reply.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from evalfleet_task.scorers import replies
from evalfleet_task.scorers.letters import LETTERS, index_of

_CONTEXT = 60
# Each is compared with every choice, and a reply stuck in a loop has thousands.
_MAX_STATEMENTS = 200
_PLAIN_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {ord("’"): ord("'")}
_WRAPPING = " \t\r\n*_`$\"'“”.。!"
_LATEX_STYLE = re.compile(r"\\(?:text(?:bf|rm)?|math(?:bf|rm))\{([^{}]{0,200}+)\}")

_LETTER = re.compile(
    r"(?<![A-Za-z\d\\°])(?<![A-Za-z][.'\-])(?:[A-Z]{1,2}|[a-z])(?![A-Za-z\d+#]|['\-.][A-Za-z]\b)"
)
_BARE = re.compile(r"[(\[【]?([A-Za-z]|[A-Z]{2})[)\]】:]?")
_OPEN = r"[\s*_`$\"'“(\[{【「\\]{0,12}+"
_CLOSE = r"[ *_`$\"'”)\]}】」\\]{0,8}+"
_NOUN = r"(?:option|choice|letter|选项|選項)"
_STATEMENT = (
    r"(?:(?<!wrong )(?<!incorrect )(?<!if the )(?<!whether the )"
    r"(?:\banswer|\b(?:correct|right|best|final|my) (?:option|choice|letter|one|statement|response))"
    r"(?: to (?:the|this|your) question| here)?[*\"]{0,2}+"
    r"(?: (?:is|would be|should be|must be|will be)"
    r"(?: therefore| clearly| probably| most likely)?[ *]{0,3}+:?| ?[:=\-])"
    r"|\A(?-i:A):|\bfinal answer\b[*:]{0,3}+|\\boxed ?\{|<answer>|^####(?= ?\w\s{0,3}+$)"
    r"|\b(?:I|we)(?:'d|'ll| would| will)? (?:choose|pick|select|go with)"
    r"|(?<!错误)(?:答案|正确的?选项|正确的)(?:应该|应当|应|就)?(?:[是为為选]:?|[】*]{0,2}+ ?:|】)|答:"
    r"|(?<![不别勿能可若果])(?<!不应)(?<!不应该)[选選](?:择|擇)?(?![项項择擇]):?)"
)
_STATES = re.compile(_STATEMENT, re.IGNORECASE | re.MULTILINE)
_TO_LETTER = re.compile(rf"{_OPEN}(?:{_NOUN}{_OPEN})?", re.IGNORECASE)
_NOUN_BEFORE = re.compile(rf"{_NOUN}{_OPEN}\Z", re.IGNORECASE)
_CUE_BEFORE = re.compile(
    rf"(?:\b(?:it's|it is|it must be|so|thus|therefore|hence|I think|say),?|(?<!不)[是为]|所以|因此)"
    rf"{_OPEN}\Z",
    re.IGNORECASE,
)
_DOUBT_BEFORE = re.compile(
    rf"(?:\b(?:not|nor|or|and|if|whether|than|except|eliminate|rule out)|n't(?: be| choose| pick)?"
    rf"|不是|不选|排除|如果|假设|[和或与及、/]){_OPEN}(?:{_NOUN}{_OPEN})?\Z",
    re.IGNORECASE,
)
_RIGHT_AFTER = re.compile(
    rf"{_CLOSE}(?:is (?:correct|right\b(?! that)|the (?:only )?(?:correct|right|best|answer))"
    r"|(?:选项|项)?是?(?:正确(?![吗性])|对的?(?![^\W\d_])))(?! ?\?)"
)
_WRONG_AFTER = re.compile(
    rf"{_CLOSE}[.:]? ?(?:is (?:wrong|incorrect|false|not)|isn't|(?:选项|项)?是?(?:有误|错|不对|不正确|不符))"
)
_ANOTHER_AFTER = re.compile(
    rf"{_CLOSE}(?:,? ?(?:or maybe|or|and|&|/|、|或者?|和|与)|,){_OPEN}(?:{_NOUN}{_OPEN})?"
    r"(?P<letter>[A-Z])(?![A-Za-z'])(?! (?:is|are|was|think|believe|am)\b)"
)
_ENDS = re.compile(rf"{_CLOSE}(?:[.,:;!。、\r\n<]|\Z)|[)\]}}】*]| (?:[-–—(]|because\b|since\b)")
_LINE_OR_SENTENCE_END = re.compile(r"\n|\. |。")
_EXPLAINS = re.compile(
    r"\b(?:explanation|reasoning|rationale|why|others?)\b|解析|解释|理由|其他", re.IGNORECASE
)
_WORD_AFTER = re.compile(r" (?!(?:is|because|since|as|and|or|but)\b)[\w\"]")


@dataclass(frozen=True, slots=True)
class _Mention:
    letter: str
    start: int
    before: str
    after: str

    @property
    def is_doubted(self) -> bool:
        return bool(_DOUBT_BEFORE.search(self.before) or _WRONG_AFTER.match(self.after))

    @property
    def is_one_of_several(self) -> bool:
        other = _ANOTHER_AFTER.match(self.after)
        return other is not None and other["letter"] != self.letter

    @property
    def stands_alone(self) -> bool:
        return _ENDS.match(self.after) is not None

    @property
    def opens_a_line(self) -> bool:
        lead = self.before.rstrip(' \t*_`$"([【#-')
        return self.stands_alone and (lead.endswith("\n") or (not lead and self.start <= _CONTEXT))

    @property
    def fills_a_line(self) -> bool:
        return self.opens_a_line and not self.after.partition("\n")[0].strip(_WRAPPING + ")")

    @property
    def concludes(self) -> bool:
        is_last = not self.after.strip(_WRAPPING + ")") and len(self.after) < _CONTEXT
        return is_last and (self.fills_a_line or _CUE_BEFORE.search(self.before) is not None)

    @property
    def is_pointed_at(self) -> bool:
        bracketed = re.search(r"(?:(?<![A-Za-z])[(\[【]|\*\*)\Z", self.before)
        cued = _NOUN_BEFORE.search(self.before) or _CUE_BEFORE.search(self.before)
        return self.stands_alone and bool(bracketed or cued)


def read_option(
    output: str, choices: Sequence[str], question: str = "", *, cut_off: bool = False
) -> str | None:
    """The letter of the choice that the reply picks. One that was cut off may only have come as far as A."""
    reader = _Reader(choices)
    own = replies.own_part(output, lambda part: reader.read(part) is not None, question)
    return _Reader(choices, cut_off=cut_off and own == output).read(own)


def _simplify(text: str) -> str:
    return _LATEX_STYLE.sub(r"\1", text.translate(_PLAIN_FORMS)).strip()


class _Reader:
    def __init__(self, choices: Sequence[str], *, cut_off: bool = False) -> None:
        self._cut_off = cut_off
        self._choices = [_core(_simplify(choice)) for choice in choices]

    def read(self, reply: str) -> str | None:
        text = _simplify(reply)
        letter = self._whole(text) or self._from_context(text)
        return letter if letter and index_of(letter, len(self._choices)) is not None else None

    def _whole(self, text: str) -> str | None:
        """The text is nothing but a letter, or nothing but a choice."""
        bare = _BARE.fullmatch(text.strip(_WRAPPING))
        if bare and index_of(bare[1], len(self._choices)) is not None:
            return bare[1]
        return self._by_text(text) or (bare[1].upper() if bare else None)

    def _by_text(self, text: str) -> str | None:
        # A full stop is dropped from the end only: ".5" is not "5".
        text = _core(text)
        same = [i for i, choice in enumerate(self._choices) if choice == text]
        same = same or [i for i, choice in enumerate(self._choices) if choice.lower() == text.lower()]
        return LETTERS[same[0]] if text and len(same) == 1 else None

    def _from_context(self, text: str) -> str | None:
        mentions = self._mentions(text)
        for statement in reversed(list(_STATES.finditer(text))[-_MAX_STATEMENTS:]):
            lead = _TO_LETTER.match(text, statement.end())
            mention = mentions.get(lead.end()) if lead else None
            if mention and not _WRONG_AFTER.match(mention.after):
                return None if mention.is_one_of_several else self._unless_contradicted(mention, text)
            rest = _line_at(text, statement.end())
            if letter := self._by_text(rest.removesuffix("</answer>")) or self._by_text(
                rest.partition("}")[0]
            ):
                return letter

        capitals = [m for m in mentions.values() if index_of(m.letter, len(self._choices)) is not None]
        candidates = [m for m in capitals if text[m.start].isupper() and not m.is_doubted]
        if right := {m.letter for m in candidates if _RIGHT_AFTER.match(m.after)}:
            return right.pop() if len(right) == 1 else None
        return self._from_labels(text, candidates) if candidates else self._by_text(_line_at(text, 0))

    def _from_labels(self, text: str, candidates: Sequence[_Mention]) -> str | None:
        first, last = candidates[0], candidates[-1]
        if len({m.letter for m in candidates if m.fills_a_line}) > 1:
            return None
        if last.concludes and not self._cut_off:
            return last.letter
        others = [m for m in candidates if m.letter != first.letter]
        is_a_label = first.opens_a_line or (first.start == 0 and self._has_its_text(first))
        if is_a_label and "\n" not in first.before and not first.is_one_of_several:
            # A reply that only lists the choices picks none of them.
            is_a_list = any(m.opens_a_line or re.match(r"[.)] ", m.after) for m in others)
            is_picked = (
                first.fills_a_line
                or not is_a_list
                or _is_explained(first, text[first.start : others[0].start])
            )
            return self._unless_contradicted(first, text) if is_picked else None
        if self._cut_off or others or any(m.is_one_of_several for m in candidates):
            return None
        is_meant = any(m.is_pointed_at or m.opens_a_line or self._has_its_text(m) for m in candidates)
        return self._unless_contradicted(last, text) if is_meant else None

    def _unless_contradicted(self, mention: _Mention, text: str) -> str | None:
        """The reply "B. Paris" picks nothing if Paris is C."""
        label = re.match(r"[.):*]{1,3}+ ", mention.after)
        named = label and self._by_text(_line_at(text, mention.start + len(mention.letter) + label.end()))
        return None if named and named != mention.letter else mention.letter

    def _mentions(self, text: str) -> dict[int, _Mention]:
        """The letters that may name a choice, by position."""
        masked = text
        for choice in self._choices:
            # The C of the choice "Vitamin C" is not the letter of another.
            if not _BARE.fullmatch(choice) and re.search(r"\b[A-Z]\b", choice):
                masked = masked.replace(choice, "~" * len(choice))
        mentions = {}
        for found in _LETTER.finditer(masked):
            start, end = found.span()
            mention = _Mention(
                found[0].upper(),
                start,
                masked[max(start - _CONTEXT, 0) : start],
                masked[end : end + _CONTEXT],
            )
            if self._is_a_letter(found[0], mention):
                mentions[start] = mention
        return mentions

    def _is_a_letter(self, written: str, mention: _Mention) -> bool:
        index = index_of(mention.letter, len(self._choices))
        if written.islower():
            return mention.stands_alone and written not in self._choices
        if len(written) > 1 or (index is None and written in self._choices):
            return index is not None
        if written in "AI" and (mention.after.startswith("'") or _WORD_AFTER.match(mention.after)):
            # The article and the pronoun, unless called a choice or followed by that choice's own text.
            return self._has_its_text(mention) or bool(_NOUN_BEFORE.search(mention.before))
        return True

    def _has_its_text(self, mention: _Mention) -> bool:
        return self._by_text(_line_at(mention.after.removeprefix(".").removeprefix(")"), 0)) == mention.letter


def _is_explained(first: _Mention, up_to_the_next: str) -> bool:
    """Whether the others come up only as the first is explained. A walk through them all starts at A."""
    _, *rest = _LINE_OR_SENTENCE_END.split(up_to_the_next[len(first.letter) + 2 :], maxsplit=1)
    between = "".join(rest)
    return bool(_EXPLAINS.search(between) if first.letter == "A" else re.search(r"[^\W\d_]{2}", between))


def _core(text: str) -> str:
    return text.rstrip(_WRAPPING).lstrip(_WRAPPING.replace(".", "").replace("!", ""))


def _line_at(text: str, start: int) -> str:
    return text[start : start + 1000].lstrip().partition("\n")[0]
