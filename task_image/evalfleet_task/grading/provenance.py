"""The code that grades a dataset. Two scores can be compared only if the same code gave them."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points, packages_distributions, version
from importlib.util import find_spec
from pathlib import Path

import evalfleet_task
from evalfleet_api.scorers import Scorer
from evalfleet_task.scorers.kinds import ENTRY_POINTS

# The libraries that decide a built-in scorer's verdicts.
_LIBRARIES = {
    "Math": ("math-verify", "latex2sympy2-extended", "sympy"),
    "IFEval": ("langdetect",),
}
_OWN_PACKAGES = ("evalfleet", "evalfleet_api", "evalfleet_store", "evalfleet_task")


@cache
def own_code() -> str:
    """A hash of evalfleet's own part, so that no mended scorer depends on a number being raised."""
    root = Path(evalfleet_task.__file__).parent
    patterns = (
        "scorers/**/*.py",
        "extraction/*.py",
        "extraction/*.yaml",
        "grading/*.py",
        "models/thinking.py",
    )
    return _hash(sorted(file for pattern in patterns for file in root.glob(pattern)))


def other_code(settings: Scorer) -> dict[str, str]:
    """The rest: a hash of each package of a custom scorer, and the version of each library."""
    if settings.type == "Custom":
        return _custom_code(settings.name or "")
    return {name: version(name) for name in _LIBRARIES.get(settings.type or "", ())}


def _custom_code(name: str) -> dict[str, str]:
    """Nothing is imported. A library's own imports are not followed: its version stands for them."""
    found: dict[str, str] = {}
    for entry in entry_points(group=ENTRY_POINTS, name=name):
        start = entry.module.partition(".")[0]
        waiting, seen = [start], {*sys.stdlib_module_names, *_OWN_PACKAGES, "__main__"}
        while waiting:
            if (package := waiting.pop()) in seen:
                continue
            seen.add(package)
            libraries = set(_libraries().get(package, ())) - {entry.dist and entry.dist.name}
            if libraries and package != start:
                found |= {library: version(library) for library in libraries}
            elif files := _sources(package):
                found[package] = _hash(files)
                waiting += _imports(files)
    return found


_libraries = cache(packages_distributions)


def _sources(package: str) -> list[Path]:
    spec = find_spec(package)
    if spec is None:
        return []
    if folders := spec.submodule_search_locations:
        return sorted(file for folder in folders for file in Path(folder).rglob("*.py"))
    return [Path(spec.origin)] if spec.has_location and spec.origin else []


def _imports(files: Iterable[Path]) -> Iterator[str]:
    for file in files:
        # A compiled module, or a file that the package never imports.
        with suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name.partition(".")[0] for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    yield node.module.partition(".")[0]


def _hash(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(file.read_bytes()).digest() for file in files)).hexdigest()
