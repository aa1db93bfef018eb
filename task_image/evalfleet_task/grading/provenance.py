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

import evalfleet_api
import evalfleet_task
from evalfleet_api.datasets import Dataset
from evalfleet_task import user_code
from evalfleet_task.scorers.kinds import ENTRY_POINTS

# The libraries that decide a built-in scorer's verdicts.
_LIBRARIES = {
    "Math": ("math-verify", "latex2sympy2-extended", "sympy"),
    "Translation": ("sacrebleu",),
    "IFEval": ("langdetect",),
}
_OWN_PACKAGES = ("evalfleet", "evalfleet_api", "evalfleet_store", "evalfleet_task")
_OWN_GRADING = {
    evalfleet_task: (
        *("scorers/**/*.py", "extraction/*.py", "extraction/*.yaml"),
        *("grading/*.py", "harness/*.py", "programs/**/*.py", "models/thinking.py"),
    ),
    evalfleet_api: ("metrics.py", "programs.py"),
}

_distributions = cache(packages_distributions)


@cache
def own_code() -> str:
    """A hash of evalfleet's grading code, so that nobody has to raise a version after fixing a scorer."""
    return _hash(
        file
        for package, patterns in _OWN_GRADING.items()
        for pattern in patterns
        for file in sorted(Path(package.__path__[0]).glob(pattern))
    )


def other_code(dataset: Dataset) -> dict[str, str]:
    """The rest: a hash of the user's file or package, and the version of each library. Nothing is run."""
    if dataset.lm_eval:
        # The plan's version covers the tasks' code, and Eval refuses any other.
        return {}
    settings = dataset.effective_scorer
    if dataset.code_reference:
        file = user_code.file_of(dataset)
        imported = [name for name, _ in user_code.imports_in(file.tree)] if file else []
        return {"": ":".join(user_code.version(dataset))} | code_of(imported)
    if settings.type == "Custom":
        found: dict[str, str] = {}
        for entry in entry_points(group=ENTRY_POINTS, name=settings.name or ""):
            package = entry.module.partition(".")[0]
            found |= code_of([package], package, entry.dist.name if entry.dist else None)
        return found
    return {name: version(name) for name in _LIBRARIES.get(settings.type or "", ())}


def code_of(
    packages: list[str], own_package: str | None = None, own_distribution: str | None = None
) -> dict[str, str]:
    """A library's version stands for its code. Any other package is hashed, and its imports are followed."""
    found: dict[str, str] = {}
    seen = {*sys.stdlib_module_names, *_OWN_PACKAGES, "__main__", ""}
    while packages:
        if (package := packages.pop()) in seen:
            continue
        seen.add(package)
        libraries = set(_distributions().get(package, ())) - {own_distribution}
        if libraries and package != own_package:
            found |= {library: version(library) for library in libraries}
        elif files := _sources(package):
            found[package] = _hash(files)
            packages += _imports(files)
    return found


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
            yield from (name for name, _ in user_code.imports_in(ast.parse(file.read_bytes())))


def _hash(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(file.read_bytes()).digest() for file in files)).hexdigest()
