"""The Option scorer. A choice is named by its letter, by its text, or by both."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

from evalfleet_task.extraction import Kind, Reply, Span, Topic, Value
from evalfleet_task.extraction.normalising import plain
from evalfleet_task.extraction.picker import LEAD
from evalfleet_task.extraction.words import Words
from evalfleet_task.scorers.base import Grade, Reference
from evalfleet_task.scorers.letters import LETTERS, index_of
from evalfleet_task.scorers.reading import ReadingScorer

_LETTER = (
    r"(?P<open>(?<![A-Za-z\d])[(\[【「] ?)?(?<![A-Za-zÀ-ɏ\d\\°_^])(?<![A-Za-z][.'\-])"
    r"(?P<letter>[A-Z]{{1,5}}|[a-z]{others})"
    r"(?![A-Za-zÀ-ɏ\d+#']|[-.][A-Za-z]\b)(?(open)(?P<close> ?[)\]】」])?)"
)
_FORMULA_BEFORE = re.compile(r"(?:[=≈<≤≥×÷·+^{] ?|(?<![\d.,])\d+(?:[.,]\d+)? |\\[A-Za-z]+ |[a-z\d][(/])\Z")
_FORMULA_AFTER = re.compile(r" ?(?:[=≈<>≤≥≠∝×÷·^_²³₀-₉]|\\[A-Za-z]|[+*] )|\(\w|/[a-z\d]| - \w\b(?! [a-z])")
_TO_ITS_TEXT = re.compile(r"[.):,、。]{0,2} ?(?:[-–—=:] )?[(\"']?")
_LABEL = re.compile(r"(?<!\S)(?:\(([A-Z])\)|([A-Z])[.):]) |^([A-Z])$", re.MULTILINE)
_ENDS = r"[ .\"')\]】]*+(?:$|[,;:!?。、।(–—✓✗]|(?<=[.)] )|- |<because or and ending>|(?<= )[a-z][.)] )"
_ENDS_OR_IS = rf"{_ENDS}| ?<is>"
_WRAPPING = " \t\r\n\"'.。!"


class Choices(Kind[str]):
    topic = Topic.CHOICE

    def __init__(self, choices: Sequence[str]) -> None:
        """With no choices, any letter names one."""
        self._written = choices
        self._count = len(choices) or 26

    @cached_property
    def _choices(self) -> list[str]:
        # A full stop is dropped from the end only: ".5" is not "5".
        return ["".join(plain(choice).rstrip(_WRAPPING).lstrip(" \"'").split()) for choice in self._written]

    def find(self, reply: Reply, span: Span) -> list[Value[str]]:
        texts = list(self._texts(reply, span))
        # If a letter and a choice's text start together, as in "A dog", the longer wins, then the letter.
        found = [*self._letters(reply, span), *texts]
        found.sort(key=lambda value: (value.span.start, value.parsed is None, -value.span.end))
        values: list[Value[str]] = []
        for value in found:
            last = values[-1] if values else None
            if (
                last in texts
                and last
                and value.is_plain
                and reply.is_just(",? ?", last.span.end, value.span.start)
            ):
                # A choice's text followed by its letter, as in "Paris (B)".
                span = Span(last.span.start, value.span.end)
                values[-1] = Value(span, value.parsed if value.parsed == last.parsed else None)
            elif last is None or value.span.start >= last.span.end:
                values.append(value)
        return values

    def enclosed(self, reply: Reply, span: Span) -> list[Value[str]]:
        """An equation names a choice only if it begins with that choice's letter or text."""
        values = self.find(reply, span)
        is_formula = "=" in reply.text[slice(*span)]
        return [
            value for value in values if not is_formula or value.span.start == span.start or value.is_plain
        ]

    def may_open(self, reply: Reply, value: Value[str], *, is_alone: bool) -> bool:
        """A reply that lists the choices, or goes through them from A, has picked none."""
        start, end = value.span
        is_label = value.is_plain and not reply.follows("<option> ?", start)
        if not (is_alone or is_label or reply.starts(_ENDS, end)):
            return False
        others = (label for label in _LABEL.finditer(reply.text, end) if value.parsed not in label.groups())
        if (other := next(others, None)) is None or (is_alone and end - start <= 3 and not other[3]):
            return True
        between = reply.sentence_at(start).span.end, other.start()
        if other.start() < between[0]:
            return other[1] is not None and not reply.starts(r"\(", start)
        return reply.has("<explanation>" if value.parsed == "A" else r"[^\W\d_]{2}", *between) is not None

    def _letters(self, reply: Reply, span: Span) -> Iterator[Value[str]]:
        pattern, own = _letters_of(reply.words)
        lead = reply.starts(LEAD, *span)
        for found in pattern.finditer(reply.text, *span):
            written, at = found["letter"], Span(*found.span(0 if found["close"] else "letter"))
            letter, leads = (
                own.get(written, written.upper()),
                lead is not None and found.start() <= lead.end(),
            )
            is_known = index_of(letter, self._count) is not None
            if not (is_known or leads) or self._is_part_of_something(reply, found, span):
                continue
            if labelled := self._with_its_text(reply, letter, at):
                yield labelled
                continue
            is_named = (
                found["close"]
                or reply.follows("<option> ?", at.start)
                or reply.starts(r"\) |<ending>", at.end)
            )
            ends = reply.starts(_ENDS_OR_IS, at.end) is not None
            goes_on = reply.starts(r" [a-zа-я\d\"]", at.end) is not None
            # "A" and "I" may be the article and the pronoun.
            is_a_word = written in "AIА" and goes_on and not (is_named or ends)
            if written.isascii() and written.islower():
                is_a_word = not (leads and (ends or found["close"])) or written in self._choices
            # An unknown letter, or several as in "ABD", gives an unparsed value where an answer belongs.
            is_in_its_place = ends and all(index_of(more, self._count) is not None for more in letter[1:])
            if (is_known or is_in_its_place) and not (
                is_a_word or _FORMULA_AFTER.match(reply.text, found.end(), span.end)
            ):
                yield Value(at, letter if is_known else None, bool(is_named))

    def _with_its_text(self, reply: Reply, letter: str, at: Span) -> Value[str] | None:
        """Reads a letter together with the text after it. "B. Paris" is unparsed if Paris is C."""
        gap = _TO_ITS_TEXT.match(reply.text, at.end)
        if not (gap and gap[0] and (text := self._text_at(reply, gap.end()))):
            return None
        if text.parsed != letter and not (gap[0].strip(", =") and reply.starts(r"[.)]*$", text.span.end)):
            return None
        end = text.span.end + reply.text.startswith(")", text.span.end)
        return Value(Span(at.start, end), letter if text.parsed == letter else None)

    def _is_part_of_something(self, reply: Reply, found: re.Match[str], span: Span) -> bool:
        """Whether the letter is part of a formula, a quantity, or a choice such as "Vitamin C"."""
        start = found.start("letter")
        if not found["close"] and _FORMULA_BEFORE.search(reply.text, max(span.start, start - 12), start):
            return True
        word = reply.follows(r"[a-z]{3,} ", start, span.start)
        if word is None or reply.follows("<option is so because and or> ", start):
            return False
        return any(word[0] + found["letter"].lower() in choice.lower() for choice in self._written)

    def _texts(self, reply: Reply, span: Span) -> Iterator[Value[str]]:
        """Finds choices by their text only where a value is expected, since reasoning mentions them too."""
        starts = {span.start, *(bold.start for bold in reply.marked("bold") if span.holds(bold))}
        for cue in reply.words[r"(?:^|<is gives or about so>|:) ?[\"']?(the )?"].finditer(
            reply.lowered, *span
        ):
            starts |= {cue.end(), cue.start(1) if cue[1] else cue.end()}
        for start in sorted(starts):
            is_labelled = reply.follows(r"\b[a-z]\. ", start) and reply.text[start - 3].isupper()
            if not is_labelled and (value := self._text_at(reply, start)):
                yield value

    def _text_at(self, reply: Reply, start: int) -> Value[str] | None:
        """The longest choice that starts here, ignoring spaces. Letter case only breaks ties."""
        matches = []
        for letter, choice in zip(LETTERS, self._choices, strict=False):
            if choice and reply.lowered.startswith(choice[0].lower(), start):
                line = reply.text[start : start + 2 * len(choice)].partition("\n")[0]
                ends = [start + at + 1 for at, sign in enumerate(line) if sign != " "][len(choice) - 1 :]
                written = line.replace(" ", "")[: len(choice)]
                if written.lower() == choice.lower() and reply.starts(
                    rf"(?![.,]\d)(?:{_ENDS_OR_IS})", ends[0]
                ):
                    matches.append((ends[0], written == choice, letter))
        if not matches:
            return None
        end, is_exact, letter = max(matches)
        is_unique = sum(match[:2] == (end, is_exact) for match in matches) == 1
        return Value(Span(start, end), letter if is_unique else None, is_plain=False)


@lru_cache(maxsize=64)
def _letters_of(words: Words) -> tuple[re.Pattern[str], dict[str, str]]:
    """The pattern for choice letters in these languages, and a map from their letters to Latin ones."""
    own = {
        sign: letter for language in words.languages for sign, letter in language.get("letters", {}).items()
    }
    others = (
        rf"|(?:(?<![^\W\d]|[\u0900-\u0e7f])|(?<=ข้อ))[{''.join(own)}](?![^\W\d]|[\u0900-\u0e7f])"
        if own
        else ""
    )
    return re.compile(_LETTER.format(others=others)), own


class OptionScorer(ReadingScorer):
    def _grade(self, output: str, reference: Reference, *, cut_off: bool) -> Grade:
        reading = self._read(output, Choices(reference.choices), reference, cut_off=cut_off)
        if reading is None or reading.value is None:
            return self._unread(reading)
        return Grade(reading.value, {"accuracy": int(reading.value == reference.gold)}, span=reading.span)
