"""Interprets a configuration's statements, to find the final values of its variables."""

import ast
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalfleet.commands.opencompass.expressions import Budget, Evaluator, UnknowableError, unpacked
from evalfleet.commands.opencompass.values import Line, Note, Symbol, Table, Unknown
from evalfleet.control.manifest import read_small_file
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.text import encoding_of

_MAX_IMPORT_DEPTH = 16
_CHANGING = ("append", "extend", "update")


def read_config(path: Path, notes: list[Note]) -> Table:
    try:
        return _Interpreter(path, notes, Budget(), (), ()).read()
    except (RecursionError, MemoryError):
        raise InvalidInputError(f"{path}: it is nested too deeply; write the values out") from None


class _Interpreter:
    def __init__(
        self, path: Path, notes: list[Note], budget: Budget, importers: Sequence[Path], package: Sequence[str]
    ) -> None:
        self._path = path
        # The packages in the dotted name by which this file was imported.
        self._package = package
        self._notes = notes
        self._budget = budget
        self._importers = importers
        self._scope = Table(Line(str(path), 1))
        self._values = Evaluator(str(path), self._scope, budget)

    def read(self) -> Table:
        self._run(_parse(self._path).body)
        return self._scope

    def _run(self, statements: Sequence[ast.stmt], *, in_read_base: bool = False) -> None:
        for statement in statements:
            line = self._values.line(statement)
            self._budget.spend(1, line)
            try:
                self._run_one(statement, line, in_read_base)
            except (UnknowableError, TypeError, LookupError):
                self._notes.append(Note(line, "only running this would tell what it does, so it is left out"))
                # The names that the statement assigns must not keep their old values.
                for node in ast.walk(statement):
                    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                        before = self._scope.values.get(node.id)
                        if not isinstance(before, list):
                            self._scope.put(node.id, Unknown(line), line)

    def _run_one(self, statement: ast.stmt, line: Line, in_read_base: bool) -> None:
        values = self._values
        match statement:
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                pass
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                # A definition has no effect until it is used, and that use gets a note.
                self._scope.put(name, Unknown(line), line)
            case ast.Import(names=names):
                for alias in names:
                    name = alias.name if alias.asname else alias.name.partition(".")[0]
                    self._scope.put(alias.asname or name, Symbol(name), line)
            case ast.ImportFrom():
                self._import(statement, line, in_read_base)
            case ast.With(items=[ast.withitem(context_expr=ast.Call(func=function))], body=body):
                if not ast.unparse(function).endswith("read_base"):
                    raise UnknowableError
                self._run(body, in_read_base=True)
            case ast.Assign(targets=targets, value=node):
                value = values.value(node)
                for target in targets:
                    self._assign(target, value, line)
            case ast.AnnAssign(target=target, value=ast.expr() as node):
                self._assign(target, values.value(node), line)
            case ast.AugAssign(target=target, op=ast.Add(), value=node):
                before = values.known(target)
                after = values.plus(before, values.value(node))
                self._budget.spend(len(after) if isinstance(after, list | str) else 0, line)
                if isinstance(before, list):
                    before[:] = after
                else:
                    self._assign(target, after, line)
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr=name)) as call) if (
                name in _CHANGING
            ):
                self._change(values.known(owner), name, call, line)
            case ast.For(target=target, iter=source, body=body, orelse=[]):
                if any(isinstance(node, ast.Break | ast.Continue) for node in ast.walk(statement)):
                    raise UnknowableError
                for item in list(values.items(source)):
                    self._assign(target, item, line)
                    self._run(body)
            case ast.If(test=test, body=body, orelse=other):
                self._run(body if values.is_true(test) else other)
            case ast.Delete(targets=targets) if all(isinstance(target, ast.Name) for target in targets):
                for target in targets:
                    self._scope.values.pop(ast.unparse(target), None)
            case _:
                raise UnknowableError

    def _assign(self, target: ast.expr, value: Any, line: Line) -> None:
        if not isinstance(target, ast.Subscript | ast.Attribute):
            for name, part in unpacked(target, value):
                self._scope.put(name, part, line)
            return
        owner = self._values.known(target.value)
        if not isinstance(owner, Table):
            raise UnknowableError
        owner.put(
            target.attr if isinstance(target, ast.Attribute) else self._values.known(target.slice),
            value,
            line,
        )

    def _change(self, owner: Any, method: str, call: ast.Call, line: Line) -> None:
        match owner, method, call.args:
            case Table(), "update", _:
                owner.update(self._values.table_of(call))
            case list(), "append", [node]:
                owner.append(self._values.value(node))
            case list(), "extend", [node]:
                owner[:] = self._values.plus(owner, self._values.value(node))
                self._budget.spend(len(owner), line)
            case _:
                raise UnknowableError

    def _import(self, statement: ast.ImportFrom, line: Line, in_read_base: bool) -> None:
        module = statement.module or ""
        other = self._read_other(module, statement.level) if in_read_base else None
        for alias in statement.names:
            name = alias.asname or alias.name
            if other is not None and alias.name == "*":
                self._scope.update(other)
            elif other is not None:
                self._scope.put(name, other.values.get(alias.name, Unknown(line)), line)
            elif alias.name == "*":
                raise UnknowableError
            elif not in_read_base:
                self._scope.put(name, Symbol(f"{module}.{alias.name}"), line)
            elif alias.name.endswith(("datasets", "dataset", "models")):
                self._scope.put(name, [Table(line, is_partial=True, module=module)], line)
            else:
                self._scope.put(name, Unknown(line), line)

    def _read_other(self, module: str, level: int) -> Table | None:
        above = self._package[: max(0, len(self._package) - level + 1)] if level else ()
        package = [*above, *module.split(".")[:-1]]
        # A dataset's file refers to OpenCompass's classes, so it is matched by name and never read.
        if ("datasets" in package and "collections" not in package) or "summarizers" in package:
            return None
        file = self._file_of(module, level)
        if file is None:
            return None
        return _Interpreter(file, self._notes, self._budget, [*self._importers, self._path], package).read()

    def _file_of(self, module: str, level: int) -> Path | None:
        folders = self._path.absolute().parents
        for folder in folders[level - 1 : level] if level else [*folders, *map(Path, sys.path)]:
            file = folder / f"{module.replace('.', '/')}.py"
            if file.is_file():
                if len(self._importers) >= _MAX_IMPORT_DEPTH:
                    raise InvalidInputError(f"{self._path}: its imports go round in a circle; remove one")
                self._budget.spend(file.stat().st_size // 10, self._scope.line)
                with suppress(ValueError):
                    file = file.relative_to(Path.cwd())
                return file
        return None


def _parse(path: Path) -> ast.Module:
    data = read_small_file(path)
    encoding = encoding_of(data)
    try:
        with warnings.catch_warnings(action="ignore"):
            # Given bytes, Python follows a `# coding:` line.
            return ast.parse(data if encoding == "utf-8" else data.decode(encoding))
    except (SyntaxError, ValueError) as error:
        number, words = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        raise InvalidInputError(f"{path}:{number}: not valid Python in UTF-8 ({words}); mend that") from None
