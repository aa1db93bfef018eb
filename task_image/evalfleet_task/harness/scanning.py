"""What a task's function may do, by reading its source. Many tasks run text without saying `unsafe_code`.

The search goes by names alone, so it finds a call through any object, and rather too much than too little.
"""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

_RUNNING_BUILTINS = {"exec", "eval"}
# SymPy's two are built on eval.
_RUNNING_FUNCTIONS = {"sympify", "parse_expr", "popen", "fork", "execv", "execvp", "spawnv", "posix_spawn"}
_RUNNING_PACKAGES = {"subprocess", "multiprocessing", "runpy", "code", "timeit", "doctest", "pty"}
_HARMLESS_PACKAGES = {*sys.stdlib_module_names, "numpy", "regex", "lm_eval"}


@dataclass
class Reach:
    # It can run text or start a process.
    executes: bool = False
    uses_code_eval: bool = False
    # The libraries that it uses, which are not read.
    libraries: set[str] = field(default_factory=set)


class Scanner:
    def __init__(self, files: Sequence[Path], modules: Sequence[ModuleType]) -> None:
        self.files = files
        self._modules = [(Path(str(module.__file__)).resolve(), vars(module)) for module in modules]
        self._own = {part for file in files for part in (file.stem, file.parent.name)}
        # By file and name: the statements that define or import it.
        self._definitions: dict[Path, defaultdict[str, list[ast.AST]]] = {}

    def reach_of(self, item: Any) -> Reach:
        """For a function, a class, or a partial of those."""
        found, seen = Reach(), set[tuple[Path, str]]()
        left = list(self._starts(item))
        while left:
            if (place := left.pop()) in seen:
                continue
            seen.add(place)
            for statement in self._defined(place[0])[place[1]]:
                for name in self._read(statement, place[1], found):
                    left += ((file, name) for file in self._reachable_from(place[0]))
        return found

    def home_of(self, function: object) -> tuple[Path, str] | None:
        """A file that has the function as a variable, and that variable's name."""
        found = (
            (file, name) for file, own in self._modules for name, value in own.items() if value is function
        )
        return next(found, None)

    def _starts(self, item: Any) -> Iterator[tuple[Path, str]]:
        if isinstance(item, partial):
            for part in filter(callable, (item.func, *item.args, *item.keywords.values())):
                yield from self._starts(part)
        for file, members in self._modules:
            names = [name for name, value in members.items() if value is item]
            if getattr(item, "__module__", None) == members["__name__"]:
                names.append(getattr(item, "__name__", type(item).__name__))
            yield from ((file, name) for name in names)

    def _read(self, statement: ast.AST, wanted: str, found: Reach) -> Iterator[str]:
        """Notes what the statement does, and yields the names that it refers to."""
        for node in ast.walk(statement):
            if isinstance(node, ast.Import | ast.ImportFrom):
                # An import inside a function counts whole.
                aliases = [one for one in node.names if node is not statement or _bound(one) in (wanted, "*")]
                for alias in aliases:
                    source = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
                    package, last = source.partition(".")[0], source.rpartition(".")[2]
                    is_own = package in self._own or getattr(node, "level", 0) > 0
                    found.executes |= not is_own and package in _RUNNING_PACKAGES
                    found.executes |= last in _RUNNING_FUNCTIONS or source == "os.system"
                    found.libraries |= set() if is_own or package in _HARMLESS_PACKAGES else {package}
                    yield wanted if last == "*" else last
            elif isinstance(node, ast.Name):
                found.executes |= node.id in _RUNNING_BUILTINS
                yield node.id
            elif isinstance(node, ast.Attribute):
                owner = getattr(node.value, "id", None)
                found.executes |= node.attr in _RUNNING_FUNCTIONS or (owner, node.attr) == ("os", "system")
                found.executes |= owner == "builtins" and node.attr in _RUNNING_BUILTINS
                yield node.attr
            elif isinstance(node, ast.Constant):
                found.uses_code_eval |= isinstance(node.value, str) and node.value.endswith("code_eval")

    def _defined(self, file: Path) -> defaultdict[str, list[ast.AST]]:
        if file not in self._definitions:
            defined = self._definitions[file] = defaultdict(list)
            with suppress(SyntaxError, ValueError):
                for name, statement in _definitions_in(ast.parse(file.read_bytes())):
                    defined[name].append(statement)
            defined.default_factory = lambda: list(defined.get("*", ()))
        return self._definitions[file]

    def _reachable_from(self, file: Path) -> list[Path]:
        """The file, and those whose names it imports anywhere."""
        imported = self._defined(file).get(_IMPORTED, ())
        names = {part for node in imported for part in _imported_names(node)}
        return [other for other in self.files if other == file or {other.stem, other.parent.name} & names]


# Not an identifier, so that no definition has this name.
_IMPORTED = "<imports>"


def _definitions_in(module: ast.Module) -> Iterator[tuple[str, ast.AST]]:
    """Those of the module and of its classes. A method counts under its own name too."""
    yield from (
        (_IMPORTED, node) for node in ast.walk(module) if isinstance(node, ast.Import | ast.ImportFrom)
    )
    left: list[ast.AST] = list(module.body)
    while left:
        node = left.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name, node
            left += node.body if isinstance(node, ast.ClassDef) else ()
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from ((_bound(alias), node) for alias in node.names)
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names = (inner for target in targets for inner in ast.walk(target) if isinstance(inner, ast.Name))
            yield from ((name.id, node) for name in names)
        else:
            left += ast.iter_child_nodes(node)


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _imported_names(node: ast.AST) -> Iterator[str]:
    assert isinstance(node, ast.Import | ast.ImportFrom)
    for name in (getattr(node, "module", None) or "", *(alias.name for alias in node.names)):
        yield from name.split(".")
