"""Which part of a text is its final answer. The library would take any number from the working."""

import re

from evalfleet_task.scorers import replies
from evalfleet_task.scorers.maths.notation import ARITHMETIC, FUNCTIONS, SCALES, UNIT_NAMES

# In characters. It bounds the work on each marker, and what the library is given.
MAX_ANSWER = 1000
# A reply that is stuck in a loop has thousands.
_MAX_MARKERS = 50

_BOX = re.compile(r"\\(?:boxed|fbox|framebox)(?![A-Za-z])\s{0,9}+")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_IN_BRACES = re.compile(r"\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}")
_UNBRACED_END = re.compile(r"(?<!\\)\$|\\[)\]]|\n")
_DELIMITER = re.compile(r"(?<!\\)(?:\$|\\[()\[\]])")
_BETWEEN_BOXES = re.compile(
    r"\s*+(?:[,;，、]\s*+(?:and|or)?|and|or|和|或|\\text\{ ?(?:and|or) ?\})\s*+(?:[A-Za-z](?:_\w)? ?=\s*+)?"
)
_SPACING = re.compile(r"\\q?quad|\\[ ,;]")
_MARKER = re.compile(
    r"(?P<doubt>\b(?:if|whether|suppose|assume|check|verify)(?: that)? (?:the|our|my|this) (?:final )?)?"
    r"(?:\banswer(?: to (?:the|this) (?:question|problem))? is\b|答案[是为為]"
    r"|(?P<label>(?:\banswer|答案)\*{0,2}+ ?[:：]|\bfinal answer\*{0,2}+\n|(?<!#)####(?!#)|<answer>))",
    re.IGNORECASE,
)
_LEAD = re.compile(r"(?:[\s:：*]|(?:therefore|thus|then|simply|exactly|equal to)\b,?)*+")
_SPAN = r"\$\$[^$]++\$\$|\$(?:\\.|[^$\\])++\$|\\\(.+?\\\)|\\\[.+?\\\]"
_SHORT_WORDS = "a[mnst]|b[ey]|do|go|he|i[fnst]|m[ey]|no|o[fhknr]|so|to|u[ps]|we"
# Mathematics, up to the first word of prose or the end of the sentence.
_EXPRESSION = re.compile(
    rf"(?:{_SPAN}|\\begin\{{.+?\\end\{{\w++\}}|\\(?:text\w*+|mbox|mathrm|operatorname) ?\{{[^{{}}]*+\}}"
    r"|\\[A-Za-z]++|\\[^A-Za-z\n]"
    rf"|(?:{FUNCTIONS}|{'|'.join(SCALES)}|percent|infinity|{UNIT_NAMES})(?![A-Za-z])"
    r"|(?:and|or)(?= [-\d$\\(]| [a-z] ?=)|或|和"
    rf"|(?!(?i:{_SHORT_WORDS})\b)[A-Za-z]{{1,2}}+(?![A-Za-z]|['’][a-z])|(?<=[\d{{+*/^=-])[A-Za-z]{{3}}(?![A-Za-z])"
    r"|\.(?=\d)|\*\*(?=[\d(])|(?!\*\*|</)[^A-Za-z\n.?\\\u3000-\u9fff，；])++",
    re.DOTALL,
)
_WORDS = re.compile(r"[^\W\d_]++(?:[ '-](?!(?:because|since|as|so|which|or)\b)[^\W\d_]++){0,3}+")
# With one of these, the expression was only the start of the answer.
_GOES_ON = re.compile(rf"\s*+(?:(?:to|or|squared|cubed|{ARITHMETIC})\b|\?)")
_CLOSES = re.compile(r"(?: ?[^\W\d_]{1,20}+){0,2}+[ *.。!]*+(?:</answer>)?[ \t\r]*+(?:\n|\Z)")
_RETRACTS = re.compile(r"\s*+(?:not|actually|zero|one|two|three|four|five|six|seven|eight|nine|ten)\b")
_DANGLING = re.compile(r"[-+*/^=<>]\Z")
_ASSIGNMENT = re.compile(r"\\?[A-Za-z]++(?:_\w|\([a-z]\))? ?=[^=]++")
_NOT_PROSE = re.compile(rf"{_SPAN}|\\[A-Za-z]++(?: ?\{{[^{{}}]*+\}})?|\b(?:{FUNCTIONS}|and)\b", re.DOTALL)


def in_reply(output: str, question: str, *, may_be_words: bool, may_be_equation: bool) -> str | None:
    """The last box; else the last statement of the answer; else a reply that is just an expression."""
    text = replies.own_part(output, lambda before: _marked(before, may_be_words) is not None, question)
    marked = _marked(text, may_be_words)
    if marked is not None:
        return marked or None
    text = text.strip()
    bare = _leading(text, may_be_words, alone=True) if len(text) <= MAX_ANSWER else None
    if bare is None or "\n" in re.sub(rf"{_SPAN}|\\begin.+", "", text, flags=re.DOTALL):
        return None
    is_working = "=" in bare and not may_be_equation and not _ASSIGNMENT.fullmatch(bare)
    return None if is_working else bare


def in_gold(gold: str) -> str | None:
    """As for a reply, but whatever is not prose counts as an expression."""
    marked = _marked(gold, may_be_words=True)
    if marked is not None:
        return marked or None
    if len(gold) > MAX_ANSWER:
        return None
    words = re.findall(r"[A-Za-z]{3,}+|[\u4e00-\u9fff]{2}", _NOT_PROSE.sub(" ", gold))
    is_prose = len(words) > 3 or (len(words) > 1 and re.search(r"[A-Za-z]{3} .*[\d$]|[.。]\s", gold))
    return None if is_prose else _undelimited(gold)


def _marked(text: str, may_be_words: bool) -> str | None:
    """Empty where the answer is marked but cannot be read, so that no earlier one stands in for it."""
    boxed = _boxed(text)
    if boxed is not None:
        return boxed
    markers = [marker for marker in _MARKER.finditer(text) if not marker["doubt"]]
    for marker in reversed(markers[-_MAX_MARKERS:]):
        rest = text[marker.end() : marker.end() + MAX_ANSWER + 1]
        # "Answer:" may as well open the working, and "####" a heading.
        if answer := _leading(rest, may_be_words, alone=bool(marker["label"])):
            return answer
        if _RETRACTS.match(rest):
            return ""
    return None


def _boxed(text: str) -> str | None:
    """Boxes that "and", "or" or a comma joins are one list: two roots, or a hedge."""
    contents: list[str] = []
    following = len(text)
    for box in reversed(list(_BOX.finditer(text))[-_MAX_MARKERS:]):
        content, end = _content(text, box.end())
        if contents and not _joins(text[end:following]):
            break
        if content is None:
            return ""
        # An empty one is the prompt's instruction, repeated.
        if content := _undelimited(content):
            contents, following = [content, *(other for other in contents if other != content)], box.start()
    joined = ", ".join(contents)
    return None if not contents else joined if len(joined) <= MAX_ANSWER else ""


def _joins(gap: str) -> bool:
    return len(gap) < 60 and bool(_BETWEEN_BOXES.fullmatch(_SPACING.sub(" ", _DELIMITER.sub("", gap))))


def _content(text: str, start: int) -> tuple[str | None, int]:
    """None for a box that is never closed."""
    if not text.startswith("{", start):
        rest = _UNBRACED_END.split(text[start : start + MAX_ANSWER], 1)[0]
        content = _leading(rest, may_be_words=False, alone=False) or ""
        return content, start + len(content)
    depth = 0
    for brace in _BRACE.finditer(text, start, start + MAX_ANSWER + 2):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if depth == 0:
            content = text[start + 1 : brace.start()]
            doubled = _IN_BRACES.fullmatch(content)
            return doubled[1] if doubled else content, brace.end()
    return None, start


def _leading(text: str, may_be_words: bool, *, alone: bool) -> str | None:
    """The answer that the text begins with. If `alone`, at most a unit may follow on its line."""
    lead = _LEAD.match(text)
    start = lead.end() if lead else 0
    found = (may_be_words and _WORDS.match(text, start)) or _EXPRESSION.match(text, start)
    if not found or found.end() > MAX_ANSWER or _GOES_ON.match(text, found.end()):
        return None
    if (alone or "\n" in text[:start]) and not _CLOSES.match(text, found.end()):
        return None
    answer = _undelimited(found[0].rstrip(" (,;:"))
    # "The answer is a multiple of 5", "I cannot say".
    is_a_word = found.re is _EXPRESSION and re.fullmatch(r"[A-Za-z]++ ", found[0])
    return None if is_a_word or _DANGLING.search(answer) or not re.search(r"[\w∞∅]", answer) else answer


def _undelimited(text: str) -> str:
    return _DELIMITER.sub("", text).strip().removesuffix(".").strip()
