"""The kinds of short answer in words: a name, a list, or a yes or no."""

import re
import unicodedata
from dataclasses import dataclass, field

from evalfleet_task.extraction import Kind, Reply, Span, Value

YES_OR_NO = ("yes", "no", "true", "false", "valid", "invalid")

_MAX_ANSWER, _MOST_FORMS = 1000, 12
_WRAPPING = " \t\"'「」『』。।✓✗"
_BRACKETS = re.compile(r"[][(){}<> ]+")
# Matches where a phrase ends and a comment on it begins.
_COMMENT = (
    r",? (?:because|since|which|who|where|as it|as the)\b|, (?:<because not but>|(?:the|an?|and it|it)\b)"
    r"|(?P<comma>, (?=[^\W\d]+ [^\W\d]+ )|(?<=[\u3040-\u9fff]),)| [-–—] |[—;。।]| ?\("
    r"|(?P<initial>(?<=\b[a-z])|(?<=\b(?:st|dr|mr|mt|jr)))?[.!](?= )|(?:<ending>| <is>)(?:[.。।!]|\W*$)"
)
_LINK = r"(?<= )(?:<is gives>|was|were)(?= )|(?<=[^\x00-\x7f])<is>|:(?= )"
_ARTICLE = r" ?(?:the|an?|one)\b"
_HEDGE = r"\W*(?:<or>|<but> (?:it )?(?:could|might|may)\b)"


@dataclass(frozen=True)
class Phrase:
    words: str
    # A name may contain a full stop, a bracket or "is", so every plausible extent is kept.
    forms: frozenset[str] = field(compare=False)


class Phrases(Kind[Phrase]):
    def find(self, reply: Reply, span: Span) -> list[Value[Phrase]]:
        line_end = min(reply.sentence_at(span.start).line.end, span.start + _MAX_ANSWER)
        return self.enclosed(reply, Span(span.start, max(line_end, span.end)))

    def enclosed(self, reply: Reply, span: Span) -> list[Value[Phrase]]:
        comments = list(reply.words[_COMMENT].finditer(reply.lowered, span.start + 1, span.end))[:_MOST_FORMS]
        # A comma may separate list items, so it starts a comment only between a name and a clause.
        is_name = not reply.text[span.start].islower()
        comments = [
            c for c in comments if not c["comma"] or (is_name and not reply.text[c.end() :][:1].isupper())
        ]
        clause = reply.trimmed(
            span.start, next((c.start() for c in comments if c["initial"] is None), span.end)
        )
        core = _core(reply, clause)
        core = Span(core.start, core.start + len(reply.text[slice(*core)].rstrip(_WRAPPING + ".!")))
        if core.start == core.end:
            return []
        # In "Oslo is the largest, but it is Bergen", Oslo is not the answer.
        is_taken_back = core.end < clause.end - 3 and reply.starts(r",? <but>", clause.end, span.end)
        if is_taken_back or reply.starts(_HEDGE, clause.end, span.end):
            whole = words(reply.text[slice(*span)])
            return [Value(core, Phrase(whole, frozenset([whole])), is_plain=False)]
        ends = [*(comment.start() for comment in comments), span.end]
        spans = [core, *(Span(start, end) for start in {span.start, core.start} for end in ends)]
        forms = {words(reply.text[slice(*form)]) for form in spans}
        forms |= {re.sub(r"^the |^an? (?=\S+$)", "", form) for form in forms}
        return [Value(core, Phrase(words(reply.text[slice(*core)]), frozenset(forms)), is_plain=False)]

    def same(self, one: Phrase, other: Phrase) -> bool:
        return one.words in other.forms or other.words in one.forms

    def may_open(self, reply: Reply, value: Value[Phrase], *, is_alone: bool) -> bool:
        return is_alone or len(reply.sentences) == 1 or reply.is_marked(value.span, "bold")


def _core(reply: Reply, clause: Span) -> Span:
    """The name in "The capital is Oslo" or in "Oslo is the capital"."""
    start, end = clause
    marks = [
        mark for mark in reply.marked("box") + reply.marked("bold") if clause.holds(reply.trimmed(*mark))
    ]
    is_plain = not reply.has(r"<or and not but if>|/|\b(?:near|like)\b", start, end)
    if (
        is_plain
        and len(marks) == 1
        and not reply.has(_LINK, *marks[0])
        and "," not in reply.text[marks[0].end : end]
    ):
        return reply.trimmed(*marks[0])
    if (link := reply.has(_LINK, start + 1, end)) and not reply.has("<not but if>", start, link.start()):
        is_described = reply.starts(rf"{_ARTICLE}|(?:it|this|that)\b|<so>", start)
        is_subject = reply.starts(_ARTICLE, link.end()) and not is_described
        start, end = reply.trimmed(start, link.start()) if is_subject else reply.trimmed(link.end(), end)
    filler = reply.starts(r"(?:<about gives>,? )+(?=\S)", start, end)
    return Span(filler.end() if filler else start, end)


class YesOrNo(Kind[str]):
    def find(self, reply: Reply, span: Span) -> list[Value[str]]:
        closed = (
            rf"(?<![a-z])(?:{'|'.join(YES_OR_NO)})(?=[\"']? ?(?:$|[.。,;:!?(–—/✓✗]|- )| <because or and>)"
        )
        return [
            Value(Span(*word.span()), word[0], False)
            for word in reply.words[closed].finditer(reply.lowered, *span)
        ]

    def may_open(self, reply: Reply, value: Value[str], *, is_alone: bool) -> bool:
        return is_alone or reply.starts(r"[\"']? ?(?:[.,;:!(–—-]|<because>)", value.span.end) is not None


def bare(text: str) -> str:
    """Strips quotes and a closing full stop."""
    return text.strip(_WRAPPING).rstrip(".!").strip(_WRAPPING) or text.strip()


def words(text: str) -> str:
    """The canonical form in which phrases are compared."""
    text = bare(unicodedata.normalize("NFKC", text))
    if _BRACKETS.fullmatch(text):
        return " ".join("".join(text.split()))
    return " ".join(re.split(r",? +", text.casefold()))
