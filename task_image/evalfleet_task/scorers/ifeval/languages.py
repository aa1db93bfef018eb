"""Deterministic language detection with langdetect."""

from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from langdetect.detector_factory import PROFILES_DIRECTORY, DetectorFactory
from langdetect.lang_detect_exception import LangDetectException


@cache
def codes() -> list[str]:
    return sorted(file.name for file in Path(PROFILES_DIRECTORY).iterdir() if not file.name.startswith("."))


def may_be_in(text: str, language: str) -> bool:
    """A text without letters counts as any language, as it does in published scores."""
    return _detected(text) in (language, None)


@lru_cache(maxsize=16)
def _detected(text: str) -> str | None:
    detector = _factory().create()
    detector.append(text)
    try:
        return str(detector.detect())
    except LangDetectException:
        return None


@cache
def _factory() -> Any:
    """The library's shared factory is unseeded, and loads its profiles in the file system's order."""
    factory = DetectorFactory()
    factory.load_json_profile([Path(PROFILES_DIRECTORY, code).read_text("utf-8") for code in codes()])
    factory.set_seed(0)
    return factory
