"""Checks for the 25 kinds of instruction.

Scores must be comparable with published ones, so each check matches the original, including its quirks. The
parameters have the dataset's names, and their type annotations are used to validate rows.
"""

import json
import re
from collections.abc import Callable
from typing import Literal, NewType

from evalfleet_task.scorers.ifeval import counting, languages

Relation = Literal["less than", "at least"]
Letter = NewType("Letter", str)
Language = NewType("Language", str)

# The two bullet marks are counted separately, because a lone asterisk also consumes the next line.
_BULLETS = [re.compile(rf"^[^\S\n]*+{mark}.*+", re.MULTILINE) for mark in (r"\*[^*]", "-")]
_HIGHLIGHTS = [re.compile(rf"{mark}([^*\n]*+){mark}") for mark in (r"\*", r"\*\*")]
_POSTSCRIPTS = {"P.S.": r"p\.\s?s\.", "P.P.S": r"p\.\s?p\.\s?s"}
_FENCE = re.compile(r"\A(?:```json)?(?:```Json)?(?:```JSON)?(?:```)?")


def _is(count: int, relation: Relation, bound: int) -> bool:
    return (count < bound) == (relation == "less than")


def _occurrences(word: str, text: str) -> int:
    return len(re.findall(re.escape(word), text, re.IGNORECASE))


def _parts(text: str, divider: str) -> list[str] | None:
    """None if two dividers have nothing between them."""
    parts = [part.strip() for part in text.split(divider)]
    return list(filter(None, parts)) if all(parts[1:-1]) else None


def _has_keywords(text: str, keywords: list[str]) -> bool:
    return all(_occurrences(word, text) for word in keywords)


def _repeats_keyword(text: str, keyword: str, relation: Relation, frequency: int) -> bool:
    return _is(_occurrences(keyword.strip(), text), relation, frequency)


def _avoids_words(text: str, forbidden_words: list[str]) -> bool:
    any_of_them = "|".join(map(re.escape, forbidden_words))
    return re.search(rf"(?<!\w)(?:{any_of_them})(?!\w)", text, re.IGNORECASE) is None


def _repeats_letter(text: str, letter: Letter, let_relation: Relation, let_frequency: int) -> bool:
    return _is(text.lower().count(letter.lower()), let_relation, let_frequency)


def _is_in_language(text: str, language: Language) -> bool:
    return languages.may_be_in(text, language)


def _has_sentences(text: str, relation: Relation, num_sentences: int) -> bool:
    return _is(counting.sentences(text), relation, num_sentences)


def _has_paragraphs(text: str, num_paragraphs: int) -> bool:
    parts = _parts(text, "***")
    return parts is not None and len(parts) == num_paragraphs


def _has_words(text: str, relation: Relation, num_words: int) -> bool:
    return _is(len(re.findall(r"\w+", text)), relation, num_words)


def _opens_paragraph(text: str, num_paragraphs: int, nth_paragraph: int, first_word: str) -> bool:
    blocks = [block.split(maxsplit=1) for block in text.split("\n\n")]
    # An empty block does not count as a paragraph, but it does count for the nth position.
    if sum(map(bool, blocks)) != num_paragraphs or not blocks[nth_paragraph - 1]:
        return False
    opening = blocks[nth_paragraph - 1][0].lstrip("'").lstrip('"')
    return re.split(r"[.,?!'\"]", opening)[0].lower() == first_word.lower()


def _has_placeholders(text: str, num_placeholders: int) -> bool:
    return len(re.findall(r"\[[^][\n]*+]", text)) >= num_placeholders


def _has_postscript(text: str, postscript_marker: str) -> bool:
    marker = postscript_marker.strip()
    return re.search(_POSTSCRIPTS.get(marker, re.escape(marker.lower())), text.lower()) is not None


def _has_bullets(text: str, num_bullets: int) -> bool:
    return sum(len(bullet.findall(text)) for bullet in _BULLETS) == num_bullets


def _gives_a_set_answer(text: str) -> bool:
    return re.search(r"My answer is (?:yes|no|maybe)\.", text) is not None


def _has_highlights(text: str, num_highlights: int) -> bool:
    marked = [inside for highlight in _HIGHLIGHTS for inside in highlight.findall(text) if inside.strip()]
    return len(marked) >= num_highlights


def _has_sections(text: str, section_spliter: str, num_sections: int) -> bool:
    return len(re.findall(rf"{re.escape(section_spliter.strip())}\s?\d+", text)) >= num_sections


def _is_json(text: str) -> bool:
    try:
        json.loads(_FENCE.sub("", text.strip()).removesuffix("```").strip())
    except (ValueError, RecursionError):
        return False
    return True


def _has_title(text: str) -> bool:
    insides = (line.partition("<<")[2].rpartition(">>")[0] for line in text.split("\n"))
    return any(inside.lstrip("<").rstrip(">").strip() for inside in insides)


def _gives_two_responses(text: str) -> bool:
    parts = _parts(text, "******") or []
    return len(parts) == len(set(parts)) == 2


def _repeats_prompt(text: str, prompt_to_repeat: str) -> bool:
    return text.strip().lower().startswith(prompt_to_repeat.strip().lower())


def _ends_with(text: str, end_phrase: str) -> bool:
    return text.strip().strip('"').lower().endswith(end_phrase.strip().lower())


def _has_capital_words(text: str, capital_relation: Relation, capital_frequency: int) -> bool:
    return _is(counting.capital_words(text), capital_relation, capital_frequency)


def _is_english_in_capitals(text: str) -> bool:
    return text.isupper() and languages.may_be_in(text, "en")


def _is_english_in_lower_case(text: str) -> bool:
    return text.islower() and languages.may_be_in(text, "en")


def _has_no_comma(text: str) -> bool:
    return "," not in text


def _is_quoted(text: str) -> bool:
    return re.fullmatch(r'".*"', text.strip(), re.DOTALL) is not None


CHECKS: dict[str, Callable[..., bool]] = {
    "change_case:capital_word_frequency": _has_capital_words,
    "change_case:english_capital": _is_english_in_capitals,
    "change_case:english_lowercase": _is_english_in_lower_case,
    "combination:repeat_prompt": _repeats_prompt,
    "combination:two_responses": _gives_two_responses,
    "detectable_content:number_placeholders": _has_placeholders,
    "detectable_content:postscript": _has_postscript,
    "detectable_format:constrained_response": _gives_a_set_answer,
    "detectable_format:json_format": _is_json,
    "detectable_format:multiple_sections": _has_sections,
    "detectable_format:number_bullet_lists": _has_bullets,
    "detectable_format:number_highlighted_sections": _has_highlights,
    "detectable_format:title": _has_title,
    "keywords:existence": _has_keywords,
    "keywords:forbidden_words": _avoids_words,
    "keywords:frequency": _repeats_keyword,
    "keywords:letter_frequency": _repeats_letter,
    "language:response_language": _is_in_language,
    "length_constraints:nth_paragraph_first_word": _opens_paragraph,
    "length_constraints:number_paragraphs": _has_paragraphs,
    "length_constraints:number_sentences": _has_sentences,
    "length_constraints:number_words": _has_words,
    "punctuation:no_comma": _has_no_comma,
    "startend:end_checker": _ends_with,
    "startend:quotation": _is_quoted,
}
