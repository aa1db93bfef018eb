"""Extracts a judge's verdict: A or B, a word such as "correct", or a rating."""

from abc import abstractmethod

from evalfleet_api.scorers import Scale, Scorer
from evalfleet_task.extraction import Kind, Reading, Reply, Span, Topic, Value, read
from evalfleet_task.scorers.numerals import Sign
from evalfleet_task.scorers.reading import declared_sign, sign_in

_OPEN, _CLOSE = r"[ \"'(\[{【「✓✗]{0,8}+", r"[ \"')\]}】」✓✗]{0,8}+"
_ENDS = rf"(?={_CLOSE}(?:$|(?<=[✓✗] )|[.,;:!。(–—|]|(?<= )(?:-|<because or if>)|<ending>))"
_WORD = "<incorrect correct>"
_LETTER = (
    rf"{_OPEN}(?P<value>(?P<letter>[a-f])(?:[ .:,)(–—-]++(?P<gloss>{_WORD}))?|(?P<flag>[01])(?![./]\d)"
    rf"|(?:(?P<first>{_WORD}), )?(?:(?:the|this) (?:answer|response|reply) is )?(?P<word>{_WORD})){_ENDS}"
)
_NUMBER = (
    rf"{_OPEN}(?P<value>(?P<number>-?\d{{1,4}}+(?:[.,]\d{{1,4}}+)?+)(?: ?(?:分|点|점|stars?|points?))?"
    rf"(?:{_CLOSE}\(?(?:/|(?:out )?of|sur|von|de|из|满分) ?(?P<best>\d{{1,4}}+)分?)?+)"
    rf"(?:{_ENDS}|(?= ?[-–] ?\d| <to>))"
)
_OR_ANOTHER = rf"{_CLOSE}(?:,? ?<or>|(?:/|[-–] ?|<to> )\w\w?\b(?! [a-z]))"
_LONGEST_FIRST_LINE = 20


class _Verdicts(Kind[str]):
    topic = Topic.VERDICT

    def find(self, reply: Reply, span: Span) -> list[Value[str]]:
        """Looks only at the start of the span, since a judge's reasons are full of such words and numbers."""
        if (value := self._at_start(reply, span)) is None:
            return []
        return [Value(value.span, None) if reply.starts(_OR_ANOTHER, value.span.end, span.end) else value]

    @abstractmethod
    def _at_start(self, reply: Reply, span: Span) -> Value[str] | None: ...


class _Letters(_Verdicts):
    def _at_start(self, reply: Reply, span: Span) -> Value[str] | None:
        found = reply.starts(_LETTER, *span)
        # A 1 or a 0 is a verdict only in a field, since a reply's answer may be one too.
        if found is None or (found["flag"] and not reply.is_marked(span, "tag")):
            return Value(span, None) if reply.is_just(r"[a-f][-+/]\w?\.?", *span) else None
        said = filter(None, found.group("gloss", "first", "word"))
        meanings = {"B" if reply.words["<incorrect>"].fullmatch(word) else "A" for word in said}
        if sign := found["letter"] or found["flag"]:
            meanings.add({"1": "A", "0": "B"}.get(sign, sign.upper()))
        return Value(Span(*found.span("value")), meanings.pop() if meanings in ({"A"}, {"B"}) else None)


class _Ratings(_Verdicts):
    def __init__(self, scale: Scale, decimal_sign: Sign | None) -> None:
        self._scale = scale
        self._sign = decimal_sign

    def same(self, one: str, other: str) -> bool:
        return float(one) == float(other)

    def _at_start(self, reply: Reply, span: Span) -> Value[str] | None:
        if not (found := reply.starts(_NUMBER, *span)):
            return None
        number, scale = found["number"], self._scale
        number = number if sign_in(reply, self._sign) == "." else number.replace(",", ".")
        is_ours = "," not in number and int(found["best"] or scale.max) == scale.max
        return Value(
            Span(*found.span("value")),
            number if is_ours and scale.min <= float(number) <= scale.max else None,
        )


def read_verdict(reply: str, settings: Scorer, *, cut_off: bool = False) -> Reading[str] | None:
    """The verdict is A or B, or a rating if the scorer has a scale."""
    if cut_off:
        # A truncated judge may have been about to change its mind, unless it gave the verdict first.
        first, _, rest = reply.lstrip().partition("\n")
        is_first = rest.strip() and len(first) <= _LONGEST_FIRST_LINE
        reply = reply[: len(reply) - len(rest)] if is_first else ""
    kind = _Ratings(settings.scale, declared_sign(settings)) if settings.scale else _Letters()
    return read(reply, kind, language=settings.language)
