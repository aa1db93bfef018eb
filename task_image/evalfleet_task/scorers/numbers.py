"""Which of a reply's numbers is its answer: the last one that is marked as such, or else the last one.

The markers of Math and ShortAnswer look alike, but differ in what they take, so one pattern for all
would change verdicts. "A:" marks an answer only here, where a number must follow it.
"""

import re
from bisect import bisect_left
from dataclasses import dataclass
from fractions import Fraction

from evalfleet_task.scorers import numerals, replies
from evalfleet_task.scorers.numerals import CURRENCIES, Number

# How far from a marker its answer may lie. It keeps a reply full of markers linear.
_REACH = 300

_MARKER = re.compile(
    r"(?P<box>\\(?:boxed|fbox) ?\{|<answer>)"
    r"|(?P<hashes>(?<!#)####(?!#))"
    r"|(?P<phrase>\banswer(?: to (?:the|this|your) (?:question|problem))? (?:is\b|=)"
    r"|\bfinal answer\b(?! is\b| to\b)|答案[是为為])"
    r"|(?P<label>(?:\banswer|^(?-i:A)|答案?)[*\"]{0,2}+ ?[:：])",
    re.IGNORECASE | re.MULTILINE,
)
# With this line too, "A:" names a person or an option.
_SECOND_LABEL = re.compile(r"^B[*\"]{0,2}+ ?[:：]", re.MULTILINE)
_ONLY_TALKED_OF = re.compile(
    r"\b(?:if|whether|check(?:ing)?|verify(?:ing)?) (?:the|our|my|your|this) \Z", re.IGNORECASE
)
# What may stand between a marker and its number.
_LEAD = re.compile(
    rf"(?:[\s:：*_`\"'(\[{{\\=≈~+\-–−负约{CURRENCIES}]|\b[a-z] ?="
    r"|(?:about|approximately|around|exactly|equal to|therefore|thus|negative|minus|USD|EUR|Rs\.?))*+",
    re.IGNORECASE,
)
_NO_NUMERAL = re.compile(
    r"[\s:*]{0,9}+(?:not|between|unknown|undefined|impossible|none|zero|one|two|three|four|five|six|seven|eight"
    r"|nine|ten|eleven|twelve|[a-z]{3,5}(?:teen|ty))\b",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"\n|[.!?;,](?:\s|\Z)|[。；，]")
_NUMBERED_HEADING = re.compile(r"[.):]\**+ +\S")
_CLOSED = re.compile(r"[*$]{0,2}+(?: [A-Za-z]{1,20}+)?(?: ?[(\n。，]|[.,;!](?!\d)|\s{0,9}+\Z)")
_OPERATOR = re.compile(rf"(?: [A-Za-z]{{1,20}}+)? ?(?:[+*×÷/=]|[-–−x](?= ?[\d({CURRENCIES}]))(?<!\*\*)(?!\*)")
_ARITHMETIC = re.compile(rf"[ ()]*+[-–−+*×÷x][ ({CURRENCIES}]*+")
_ALTERNATIVE = re.compile(rf"[ *$]*+,? ?(?:or|或者?)[ *\-−{CURRENCIES}]*+", re.IGNORECASE)
_LIST_OR_RANGE = re.compile(rf" ?(?:[-–—~,;，、]|to|and)[ \-−{CURRENCIES}]*+")
_WHOLE_NUMBER = re.compile(r"[0-9]{1,30}")
# A spreadsheet may mean minus twelve by (12) or 12-.
_LEDGER_NEGATIVE = re.compile(rf"\([{CURRENCIES}]?[\d.,]++\)|[\d.,]++-")
# One letter straight after a number is a variable, unless it is a common unit.
_FORMULA_GOES_ON = re.compile(r"[+\\]|^[A-Za-z]\b(?<![gmhsL])|^!")
_UNKNOWN_IN_SUM = re.compile(r"\d[A-Za-z]\b|\b[A-Za-z] ?[-+^]|[-+] ?[A-Za-z]\b")
_ONLY_A_NUMBER = re.compile(rf"[\s*{CURRENCIES}\-−]*+\d[\d.,/]*+[ *%]*+(?=\n\s*?\n|\s*+\Z)")
_TITLE = re.compile(r" [A-Z][a-z]")
_BOLD = re.compile(rf"(?<=\w )\*\*[\\{CURRENCIES}\-−]{{0,3}}+\d[^*\n:]{{0,30}}+\*\*(?!:)")
_DENIED = re.compile(rf"(?:\bnot|n't|不是)[ *\-−{CURRENCIES}]{{0,4}}\Z")


@dataclass(frozen=True, slots=True)
class _Marked:
    """A marker does give the answer, even if that is no number."""

    number: Number | None


def read_number(output: str, question: str = "", *, only_marked: bool = False) -> Number | None:
    """`only_marked` is for a reply that was cut off, whose last number is just where it stopped."""
    own = replies.own_part(output, _has_marked_answer, question)
    reply = _Reply(own)
    if marked := reply.marked():
        return marked.number
    if only_marked and own == output:
        opening = _ONLY_A_NUMBER.match(reply.text)
        return _Reply(opening[0]).last() if opening else None
    return reply.last()


def read_gold(answer: str) -> Number | None:
    """As for a reply, but a list or a range is no right answer: its last number would pass for one."""
    # Most right answers are, and each is read at planning and for every reply. This spares the search.
    if _WHOLE_NUMBER.fullmatch(answer):
        return Number(Fraction(int(answer)))
    if _LEDGER_NEGATIVE.fullmatch(answer.strip()):
        return None
    reply = _Reply(answer)
    if marked := reply.marked():
        return marked.number
    before_last = len(reply.numerals) - 2
    if reply.joined(before_last, _LIST_OR_RANGE) or reply.joined(before_last, _ARITHMETIC):
        return None
    return reply.last()


def _has_marked_answer(text: str) -> bool:
    return _Reply(text).marked() is not None


class _Reply:
    def __init__(self, text: str) -> None:
        self.text = numerals.simplify(text)
        self.numerals = numerals.find(self.text)
        self._starts = [numeral.start() for numeral in self.numerals]

    def marked(self) -> _Marked | None:
        lists_letters = _SECOND_LABEL.search(self.text) is not None
        markers = [
            marker
            for marker in _MARKER.finditer(self.text)
            if not _ONLY_TALKED_OF.search(self.text, max(marker.start() - 25, 0), marker.start())
            and not (lists_letters and marker[0].rstrip('*" :：') == "A")
        ]
        # "#### 18" closes a solution, so whatever follows the first one is about something else.
        for marker in markers:
            if marker["hashes"] and (found := self._after_hashes(marker.end())):
                return found
        for marker in reversed(markers):
            if marker["box"] and (found := self._in_box(marker.end())):
                return found
            if (marker["phrase"] or marker["label"]) and (found := self._after_words(marker)):
                return found
        worded = [marker for marker in markers if marker["phrase"] or marker["label"]]
        return self._in_sentence(worded[-1]) if worded else None

    def last(self) -> Number | None:
        last = len(self.numerals) - 1
        if last < 0 or self.joined(last - 1, _ALTERNATIVE):
            return None
        # In "she makes **$18** from the 9 eggs", the last number is not the one that is meant.
        start = max(self.text.rfind(end, 0, self._starts[last]) for end in ("\n", ". "))
        bold = [
            index for span in _BOLD.finditer(self.text, start + 1) for index in self._within(*span.span())
        ]
        is_a_result = "=" not in self.text[self._starts[bold[0]] :] if len(bold) == 1 else False
        return self._value(bold[0] if is_a_result else last)

    def joined(self, first: int, joint: re.Pattern[str]) -> bool:
        """Whether just that joint lies between a numeral and the next."""
        if not 0 <= first < len(self.numerals) - 1:
            return False
        start, end = self.numerals[first].end(), self._starts[first + 1]
        return end - start < 20 and joint.fullmatch(self.text, start, end) is not None

    def _after_hashes(self, start: int) -> _Marked | None:
        first = self._leading(start)
        # Markdown has the same sign: "#### 2. Add the tax".
        if first is None or _NUMBERED_HEADING.match(self.text, self.numerals[first].end()):
            return None
        is_a_title = _TITLE.match(self.text, self.numerals[first].end()) and first + 1 < len(self.numerals)
        return None if is_a_title else self._stated(first)

    def _in_box(self, start: int) -> _Marked | None:
        end = self._box_end(start)
        if end is None:
            return _Marked(None)
        if not self.text[start:end].strip():
            return None  # The instruction, repeated: "put the answer in \boxed{}".
        equals = self.text.rfind("=", start, end)
        if equals >= 0 and _UNKNOWN_IN_SUM.search(self.text, start, equals):
            return _Marked(None)
        start = max(start, equals + 1)
        inside = self._within(start, end)
        if len(inside) != 1:
            return _Marked(None)
        after = self.text[self.numerals[inside[0]].end() : end]
        is_formula = _FORMULA_GOES_ON.search(after) or self._leading(start) is None
        return _Marked(None if is_formula else self._value(inside[0]))

    def _box_end(self, start: int) -> int | None:
        if self.text[start - 1] == ">":
            end = self.text.find("</answer>", start, start + _REACH)
            return end if end >= 0 else None
        depth = 1
        for offset, character in enumerate(self.text[start : start + _REACH]):
            depth += (character == "{") - (character == "}")
            if depth == 0:
                return start + offset
        return None

    def _after_words(self, marker: re.Match[str]) -> _Marked | None:
        first = self._leading(marker.end())
        if first is None:
            return None
        if _NUMBERED_HEADING.match(self.text, self.numerals[first].end()) and self._starts_a_list(first):
            return None
        if self._opens(marker, first) and not _CLOSED.match(self.text, self.numerals[first].end()):
            return None
        return self._stated(first)

    def _in_sentence(self, marker: re.Match[str]) -> _Marked | None:
        """A marker with words between it and any number."""
        start = marker.end()
        # A line break straight after the marker ends nothing.
        sentence_end, paragraph_end = self._sentence_end(start + 5), self._position("\n\n", start + 5)
        if marker["phrase"] and _NO_NUMERAL.match(self.text, start) and not self._within(sentence_end):
            return _Marked(None)
        # "Answer: she makes $18 a day" is an answer. With more numbers, it is the start of the working.
        inside = self._within(start, paragraph_end)
        if len(inside) == 1 and self._starts[inside[0]] < sentence_end:
            is_cut_short = paragraph_end == start + 5 + _REACH and inside[0] + 1 < len(self.numerals)
            return None if is_cut_short or self._opens(marker, inside[0]) else _Marked(self._value(inside[0]))
        return None

    def _opens(self, marker: re.Match[str], first: int) -> bool:
        """Whether this may be the prompt's own "Answer:", repeated before the working."""
        return bool(marker["label"]) and first == 0 and len(self.numerals) > 1

    def _starts_a_list(self, first: int) -> bool:
        numeral = self.numerals[first]
        before = self.text[max(numeral.start() - 9, 0) : numeral.start()]
        return numeral[0] == "1" and before.rstrip(" *").endswith("\n")

    def _stated(self, first: int) -> _Marked:
        """The answer that begins with this numeral: itself, or the result if it begins an equation."""
        end = self.numerals[first].end()
        sentence_end = self._sentence_end(end)
        equals = self.text.rfind("=", end, sentence_end)
        if equals >= 0 and _OPERATOR.match(self.text, end):
            result = self._leading(equals)
            if result is None:
                return _Marked(None)
            first = result
        if self.joined(first, _ALTERNATIVE):
            one, other = self._value(first), self._value(first + 1)
            return _Marked(one if one and other and one.equals(other) else None)
        is_open = self.joined(first, _ARITHMETIC) or self._is_range(first)
        return _Marked(None if is_open else self._value(first))

    def _is_range(self, first: int) -> bool:
        if not self.joined(first, _LIST_OR_RANGE):
            return False
        # "The answer is 18, 2 more than before" goes on; "the answer is 3, 4" is a list.
        return _SENTENCE_END.match(self.text + "\n", self.numerals[first + 1].end()) is not None or (
            self.text[self.numerals[first].end()] not in ",;，"
        )

    def _leading(self, start: int) -> int | None:
        """The numeral that comes straight after a position, if one does."""
        following = self._within(start, start + 40)
        if following and _LEAD.fullmatch(self.text, start, self._starts[following[0]]):
            return following[0]
        return None

    def _value(self, index: int) -> Number | None:
        start = self._starts[index]
        if _DENIED.search(self.text, max(start - 9, 0), start):
            return None
        return numerals.value_of(self.numerals[index])

    def _within(self, start: int, end: int | None = None) -> range:
        stop = len(self._starts) if end is None else bisect_left(self._starts, end)
        return range(bisect_left(self._starts, start), stop)

    def _position(self, needle: str, start: int) -> int:
        found = self.text.find(needle, start, start + _REACH)
        return found if found >= 0 else start + _REACH

    def _sentence_end(self, start: int) -> int:
        found = _SENTENCE_END.search(self.text, start, start + _REACH)
        return found.start() if found else start + _REACH
