"""Counts sentences and capitalised words by rules. The original uses NLTK's trained models."""

import re

_STOP = re.compile(
    r"(?<![^\s\"(\[{*])(?P<word>[^\s\"(\[{*]*?)(?<![.!?])(?P<marks>[.!?]++)"
    r"(?:[\"'”’»)\]}]*+(?:\s++(?=(?P<next>\S)))|(?=[*(\[{:;@]))"
)
_TITLE = re.compile(r"mrs?|ms|dr|prof|st|jr|sr|vs|gen|sen|rep|lt|col|ft", re.IGNORECASE)
# The list omits e.g., i.e. and P.S., after which the original ends a sentence too.
_ABBREVIATION = re.compile(
    r"u\.[skn]|u\.s\.a|[ap]\.m|d\.c|n\.y|l\.a|ph\.d|inc|corp|co|ltd|jan|feb|aug|sept?|oct|nov|dec",
    re.IGNORECASE,
)
_OPENER = re.compile(
    r"(?:The|There|This|These|It|He|They|In|And|But|So|However|If|When|While|Some|Many|Most)\b"
)
_NUMBER = re.compile(r"-?[\d.,-]*\d")

_BETWEEN_WORDS = re.compile(
    r"[\s;@#$%&?!*()\[\]{}<>\"`“”‘’«»„‒–—―]|[,:](?!\d)|--|\.\.++"
    r"|(?<=[^'\s])(?=(?:'(?:S|M|D|LL|RE|VE|s|m|d|ll|re|ve)|N'T|n't)\b)|(?<=\bCAN)(?=NOT\b)"
)


def sentences(text: str) -> int:
    text = text.strip()
    return sum(_ends_a_sentence(stop) for stop in _STOP.finditer(text)) + bool(text)


def capital_words(text: str) -> int:
    """As in the Penn Treebank, DON'T is two words and WELL-KNOWN is one."""
    return sum(word.isupper() for word in _BETWEEN_WORDS.split(text))


def _ends_a_sentence(stop: re.Match[str]) -> bool:
    word, marks, following = stop["word"], stop["marks"], stop["next"] or ""
    if marks.strip("."):
        return True
    if len(marks) > 1 or _ABBREVIATION.fullmatch(word):
        return _OPENER.match(stop.string, stop.end()) is not None
    if len(word) == 1 and word.isalpha():
        return not following.isalpha() or _OPENER.match(stop.string, stop.end()) is not None
    if len(word) < 30 and _NUMBER.fullmatch(word):
        return not following.islower()
    return not _TITLE.fullmatch(word)
