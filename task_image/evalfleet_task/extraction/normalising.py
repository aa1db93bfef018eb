"""Strips formatting from a text: Unicode variants, Markdown emphasis, LaTeX styles and tags.

What was bold, boxed or tagged is recorded as spans. No line break is added or removed.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Literal, get_args

from evalfleet_task.extraction.edits import Edit, Rewritten, Span

Mark = Literal["bold", "maths", "box", "tag", "quoted"]

# A formula's delimiter counts as unmatched if its partner is further away than this.
_LONGEST_FORMULA = 2000
_DISPLAY = re.compile(
    rf"(?<!\\)\\\[.{{0,{_LONGEST_FORMULA}}}?\\\]|\$\$[^$]{{0,{_LONGEST_FORMULA}}}+\$\$", re.DOTALL
)
# A currency sign has no partner, or has a space or a digit on the wrong side.
_INLINE = re.compile(r"\$(?:(?=\S)(?:\\.|[^$\\\n]){1,500}+(?<!\s)| (?:\\.|[^$\\\n]){1,500}+(?<= ))\$(?!\d)")
_STYLES = "text(?:bf|it|rm|tt|sf|normal)?|math(?:bf|rm|it|sf)|boldsymbol|bm|mbox"
_TOKEN = re.compile(
    r"(?=[\\{}$*_`<^,\x80-\U0010ffff])(?:"
    r"(?P<box>\\(?:boxed|fbox|framebox)(?![A-Za-z]) {0,9}+(?P<braced>\{)?)"
    rf"|(?P<style>\\(?:{_STYLES}) ?\{{)"
    r"|(?P<ornament>\\(?:underline|emph|(?:textcolor|colorbox|color)\{\w+\}) ?\{)"
    r"|(?P<maths>\\[()\[\]]|\$\$?)"
    r"|(?P<latex>\{,\}|,\\!|\^\\circ|\^\{\\circ\}|\\color\{\w+\}|\\(?:begin|end)\{(?:align|equation|gather)\w*\*?\}"
    r"|\\[A-Za-z]++|\\[^\n])"
    r"|(?P<brace>[{}])"
    # Between two operands, two stars are a power.
    r"|(?P<power>(?<=[\dA-Za-z)])\*\*(?=[\d(])|(?<= )\*\*(?= ))"
    r"|(?P<bold>\*{2,3}+|(?<!\w)__(?=[^\W_])|(?<=[^\s_])__(?!\w))"
    r"|(?P<italic>[*_])"
    r"|(?P<drop>`++|<<[\d(.-][^<>\n]{0,200}+>>|<\|(?!\w+_of_box)\w{1,30}+\|>|</s>|<e\w{2,10}>(?=\s*\Z))"
    r"|(?P<tag><(?P<closes>/)?(?P<name>[^\W\d][\w -]{0,29}+)>|<\|(?P<side>begin|end)_of_box\|>)"
    r"|(?P<unicode>[^\x00-\x7f]++))"
)
_ITALIC = re.compile(
    r"(?<![A-Za-zÀ-ɏ\d_)*])(?:\*(?=\S)[^*\n]{1,300}+(?<!\s)\*(?![\dA-Za-z(])|_[^\W_][^_\n]{0,300}+_(?!\w))"
)
_UNBRACED = re.compile(r"(?:\\[A-Za-z]|[^$\\\n.]|\.\d){0,200}+")
_PLAIN_LATEX = {
    **dict.fromkeys((r"\,", r"\;", r"\:", "\\ ", r"\quad", r"\qquad", r"\\"), " "),
    **dict.fromkeys((r"\!", r"\left", r"\right", r"\displaystyle", r"\large", r"\Large", r"\bf", r"\rm"), ""),
    **dict.fromkeys((r"\dfrac", r"\tfrac"), r"\frac"),
    **dict.fromkeys((r"\times", r"\cdot"), "×"),
    **dict.fromkeys((r"^\circ", r"^{\circ}"), "°"),
    **dict.fromkeys(("{,}", r",\!"), ","),
    **dict.fromkeys((r"\Rightarrow", r"\implies", r"\rightarrow"), "→"),
    **{rf"\{sign}": sign for sign in "$%&#{}"},
    r"\div": "÷",
    r"\approx": "≈",
    r"\checkmark": "✓",
    r"\neq": "≠",
    r"\ne": "≠",
    r"\euro": "€",
}
_LAYOUT = (r"\color{", r"\begin{", r"\end{")
_HTML = {"b": "bold", "strong": "bold"} | dict.fromkeys(
    ("i", "em", "u", "p", "code", "span", "div", "br"), ""
)
_PLAIN_SIGNS = {
    **dict.fromkeys("‐‑‒−﹣➖", "-"),
    **dict.fromkeys("‘’ʼ", "'"),
    **dict.fromkeys("“”„«»", '"'),
    **dict.fromkeys("✅✔☑", "✓"),
    **dict.fromkeys("❌✗✘✖❎", "✗"),
    **dict.fromkeys("⇒➡⟹", "→"),
    # U+20E3 is the frame of a keycap emoji, which numbers a step.
    "⁄": "/",
    "٫": ".",
    "٬": ",",
    "،": ",",
    "؟": "?",
    "٪": "%",
    "İ": "I",
    "\u20e3": ".",
}


class Normalised:
    def __init__(self, source: str, mark_of_tag: Callable[[str], Mark | None] = lambda name: None) -> None:
        self.source = _DISPLAY.sub(lambda display: display[0].replace("\n", " "), source.replace("\r", " "))
        self._mark_of_tag = mark_of_tag
        self._edits: list[Edit] = []
        # The edits that also apply to the text that keeps its LaTeX.
        self._common_edits: list[Edit] = []
        self._spans: list[tuple[Mark, Span]] = []
        self._opened: dict[str, int] = {}
        self._braces: list[tuple[str, int]] = []
        self._scan()
        self.plain = Rewritten(self.source, self._edits)
        self.marks: dict[Mark, list[Span]] = {mark: [] for mark in get_args(Mark)}
        for mark, span in sorted(self._spans, key=lambda item: item[1]):
            self.marks[mark].append(self.plain.forward(span))
        # The starts of boxes that are never closed.
        self.unclosed = [self.plain.forward(Span(at, at)).start for kind, at in self._braces if kind == "box"]

    def typeset(self, span: Span) -> str:
        """A span of the plain text with its LaTeX restored, which tells a unit from a variable."""
        start, end = self._typeset.forward(self.plain.back_with_edges(span))
        return _balanced(self._typeset.text[start:end])

    @cached_property
    def _typeset(self) -> Rewritten:
        return Rewritten(self.source, self._common_edits)

    def _scan(self) -> None:
        # The positions of closing marks whose opening marks were removed.
        partners: set[int] = set()
        for token in _TOKEN.finditer(self.source):
            kind, text, (start, end) = token.lastgroup, token[0], token.span()
            if kind == "unicode":
                self._unicode(text, start)
            elif kind == "latex":
                if text.startswith(_LAYOUT):
                    self._replace(start, end, "")
                elif (new := _PLAIN_LATEX.get(text)) is not None:
                    self._edits.append(Edit(start, end, new))
            elif kind in ("box", "style", "ornament", "brace"):
                self._group(token)
            elif kind == "maths":
                if text == "$" and start not in partners:
                    if not (inline := _INLINE.match(self.source, start)):
                        continue
                    partners.add(inline.end() - 1)
                self._toggle("maths", token, closes=True if text[-1] in ")]" else None)
            elif kind == "bold":
                self._toggle("bold", token)
            elif kind == "tag":
                self._tag(token)
            elif kind == "italic" and start not in partners:
                if "maths" not in self._opened and (italic := _ITALIC.match(self.source, start)):
                    partners.add(italic.end() - 1)
                    self._replace(start, end, "")
            elif kind != "power":
                self._replace(start, end, "")

    def _replace(self, start: int, end: int, new: str) -> None:
        self._edits.append(Edit(start, end, new))
        self._common_edits.append(Edit(start, end, new))

    def _unicode(self, run: str, start: int) -> None:
        if not unicodedata.is_normalized("NFC", self.source[max(start - 1, 0) : start + len(run)]):
            # An accent joins the letter before it.
            base = self.source[start - 1 : start]
            base = base if base.isalpha() and not (self._edits and self._edits[-1].end == start) else ""
            new = "".join(map(_plain_character, unicodedata.normalize("NFC", base + run)))
            self._replace(start - len(base), start + len(run), new)
            return
        for at, character in enumerate(run, start):
            if (new := _plain_character(character)) != character:
                self._replace(at, at + 1, new)

    def _group(self, token: re.Match[str]) -> None:
        start, end = token.span()
        if token["box"] and not token["braced"]:
            content = _UNBRACED.match(self.source, end)
            self._spans.append(("box", Span(end, content.end() if content else end)))
            self._replace(start, end, "")
        elif token[0] != "}":
            self._braces.append((token.lastgroup or "", end))
            if token["box"] or token["ornament"]:
                self._replace(start, end, " " * self.source[start - 1 : start].isalnum())
            elif token["style"]:
                self._edits.append(Edit(start, end, ""))
        elif self._braces:
            kind, opened = self._braces.pop()
            # Without the space, "\text{is}5" would be one word.
            gap = " " * (self.source[end : end + 1].isalnum() or self.source.startswith(r"\boxed", end))
            if kind == "box":
                self._spans.append(("box", Span(opened, start)))
                self._replace(start, end, gap)
            elif kind == "ornament":
                self._replace(start, end, gap)
            elif kind == "style":
                self._edits.append(Edit(start, end, gap))
                if self.source.endswith("bf{", 0, opened):
                    self._spans.append(("bold", Span(opened, start)))

    def _tag(self, token: re.Match[str]) -> None:
        name, closes = (token["name"] or "").lower(), bool(token["closes"] or token["side"] == "end")
        if token["side"]:
            self._toggle("box", token, closes=closes)
        elif _HTML.get(name):
            self._toggle("bold", token, closes=closes)
        elif name in _HTML:
            self._replace(*token.span(), " ")
        elif mark := self._mark_of_tag(name):
            self._toggle(mark, token, closes=closes)
            # An unclosed tag extends to the end of the text, since the closing tag may be a stop string.
            if mark == "tag" and not closes and f"</{token['name']}>" not in self.source[token.end() :]:
                self._spans.append(("tag", Span(token.end(), len(self.source))))

    def _toggle(self, mark: Mark, token: re.Match[str], *, closes: bool | None = None) -> None:
        """If `closes` is None, the same sign both opens and closes, within one line."""
        start, end = token.span()
        opened = self._opened.pop(mark, None)
        if opened is not None and (closes or (closes is None and "\n" not in self.source[opened:start])):
            self._spans.append((mark, Span(opened, start)))
        elif not closes:
            self._opened[mark] = end
        is_between_words = self.source[start - 1 : start].isalnum() and self.source[end : end + 1].isalnum()
        self._replace(start, end, " " * (mark == "tag" and is_between_words))


def plain(text: str) -> str:
    return Normalised(text).plain.text if "\r" in text or _TOKEN.search(text) else text


@lru_cache(maxsize=4096)
def _plain_character(character: str) -> str:
    if character in _PLAIN_SIGNS:
        return _PLAIN_SIGNS[character]
    category, code = unicodedata.category(character), ord(character)
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if category in ("Zs", "Zl", "Zp"):
        return " "
    is_emoji = category == "So" and (0x2600 <= code < 0x2C00 or code >= 0x1F000) and character != "✓"
    if category == "Cf" or 0xFE00 <= code <= 0xFE0F or is_emoji:
        return ""
    # Superscripts, subscripts and fractions carry meaning, so they keep their form.
    if unicodedata.decomposition(character).startswith(("<wide>", "<font>", "<small>")):
        return unicodedata.normalize("NFKC", character)
    return character


def _balanced(latex: str) -> str:
    """Balances the braces of a span that begins or ends inside a style command."""
    kept, depth = [], 0
    for piece in re.findall(r"\\.|.", re.sub(rf"\\(?:{_STYLES}) ?\{{\s*\Z", "", latex), re.DOTALL):
        if piece != "}" or depth:
            depth += (piece == "{") - (piece == "}")
            kept.append(piece)
    return "".join(kept).strip() + "}" * depth
