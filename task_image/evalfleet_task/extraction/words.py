"""Builds patterns from the word lists in `words.yaml`, for the languages that a text is written in."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

# The letters of scripts that put spaces between words, with their vowel signs, which \w leaves out.
LETTER = (
    "a-zß-öø-ɏ\u0300-\u036f\u0400-\u04ff\u0620-\u065f\u0900-\u0963\u0980-\u09e3\u0c00-\u0c63\u1e00-\u1eff"
)
_LATIN_WORD = re.compile("[a-zß-öø-ɏ\u1e00-\u1eff]+")
_SIGNS_TO_BE_SURE = 3
_NEVER = "(?!)"


@cache
def languages() -> Mapping[str, Mapping[str, Any]]:
    text = Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8")
    # PyYAML's parser in C, where it was built, is ten times as fast.
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    found: dict[str, dict[str, Any]] = yaml.load(unicodedata.normalize("NFC", text), loader)
    # YAML puts a space where an entry is folded over lines.
    return {
        code: {
            name: entry.replace("| ", "|") if isinstance(entry, str) else entry for name, entry in own.items()
        }
        for code, own in found.items()
    }


class Words:
    """The patterns of some languages. They match text that is normalised and in lower case."""

    def __init__(self, codes: frozenset[str]) -> None:
        self.languages = [language for code, language in languages().items() if code in codes]
        self._compiled: dict[str, re.Pattern[str]] = {}

    @property
    def english(self) -> "Words":
        return _words(frozenset({"en"}))

    def __getitem__(self, template: str) -> re.Pattern[str]:
        """In a template, `<so>` stands for any word of that entry, and `<so but>` for one of either."""
        if template not in self._compiled:
            pattern = re.sub(r"(?<!\?P)<([a-z_ ]+)>", lambda names: self._any_of(names[1].split()), template)
            self._compiled[template] = re.compile(pattern, re.MULTILINE)
        return self._compiled[template]

    def places(self, text: str, names: str) -> Iterator[int]:
        """Positions where a text, in any case, may have these words. Stems are faster than patterns."""
        for language in self.languages:
            entries = [name for name in names.split() if name in language]
            if "stems" in language:
                for stem in (stem for name in entries for stem in language["stems"][name]):
                    yield from chain(places_of(stem[1:], text), places_of(stem[1:].upper(), text))
            elif entries:
                pattern = "|".join(language[name] for name in entries)
                yield from (word.start() for word in self[f"(?i:{pattern})"].finditer(text))

    def _any_of(self, names: list[str]) -> str:
        spaced, unspaced = (
            "|".join(
                language[name]
                for language in self.languages
                for name in names
                if name in language and language.get("spaced", True) == is_spaced
            )
            for is_spaced in (True, False)
        )
        whole = spaced and f"(?<![{LETTER}])(?:{spaced})(?:(?![{LETTER}])|(?<![{LETTER}]))"
        return f"(?:{'|'.join(filter(None, (whole, unspaced))) or _NEVER})"


def words_of(lowered: str, declared: str | None = None) -> Words:
    """Uses only the languages that the text shows, since one language's "if" is another's "oneself"."""
    seen = set(_LATIN_WORD.findall(lowered))
    codes = {"en", declared or "en"}
    for code, signs, script in _signs():
        if not seen.isdisjoint(signs) or (script and not lowered.isascii() and script.search(lowered)):
            codes.add(code)
    return _words(frozenset(codes))


def places_of(stem: str, text: str) -> Iterator[int]:
    at = text.find(stem)
    while at >= 0:
        yield at
        at = text.find(stem, at + 1)


def is_written_in(lowered: str, language: Mapping[str, Any]) -> bool:
    signs = set(_LATIN_WORD.findall(lowered)).intersection(language.get("signs", "").split())
    return len(signs) >= _SIGNS_TO_BE_SURE or re.search(rf"\b(?:{language['answer']})\b", lowered) is not None


def all_words() -> Words:
    return _words(frozenset(languages()))


_words = lru_cache(maxsize=64)(Words)


@cache
def _signs() -> list[tuple[str, frozenset[str], re.Pattern[str] | None]]:
    return [
        (
            code,
            frozenset(language.get("signs", "").split()),
            re.compile(f"[{language['script']}]") if "script" in language else None,
        )
        for code, language in languages().items()
    ]
