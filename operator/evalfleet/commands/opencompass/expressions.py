"""Evaluates Python expressions statically. Only data is built: nothing is imported or called."""

import ast
import copy
import operator
import posixpath
from collections.abc import Callable, Iterator
from typing import Any

from evalfleet.commands.opencompass.values import Line, Symbol, Table, Unknown, Variable
from evalfleet_api.errors import InvalidInputError

MAX_STEPS = 1_000_000

_SCALARS = (str, int, float, type(None))
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
}
_OF_TEXT = ("endswith", "startswith", "lower", "upper", "split", "strip", "rstrip", "replace")
# Errors of a wrong type or index. The real file would fail too, or uses an unsupported feature.
_FAULTS = (TypeError, ValueError, LookupError, ArithmeticError)


class UnknowableError(Exception):
    """The value can be known only by running the file."""


class Budget:
    """Limits the work on a configuration and its imports. Building an item or a character is one step."""

    def __init__(self) -> None:
        self._left = MAX_STEPS

    def spend(self, steps: int, line: Line) -> None:
        self._left -= steps
        if self._left < 0:
            raise InvalidInputError(
                f"{line.file}:{line.number}: reading it takes over {MAX_STEPS:,} steps; write the values out"
            )


class Evaluator:
    def __init__(self, file: str, scope: Table, budget: Budget) -> None:
        self._file = file
        self._scope = scope
        self._budget = budget
        # The variables of the enclosing comprehensions, which `locals()` must not list.
        self._inner: dict[str, Any] = {}

    def line(self, node: ast.expr | ast.stmt | ast.keyword) -> Line:
        return Line(self._file, node.lineno)

    def value(self, node: ast.expr) -> Any:
        """Returns Unknown instead of raising, so that the rest of a dict or a list is still used."""
        try:
            return self.known(node)
        except UnknowableError:
            return Unknown(self.line(node))

    def known(self, node: ast.expr) -> Any:
        try:
            found = self._evaluate(node)
        except _FAULTS:
            raise UnknowableError from None
        is_built = isinstance(found, str | list) and not isinstance(node, ast.Name | ast.Constant)
        self._budget.spend(1 + (len(found) if is_built else 0), self.line(node))
        if isinstance(found, Unknown):
            raise UnknowableError
        return found

    def items(self, node: ast.expr) -> list[Any]:
        found = self.known(node)
        return list(found.values) if isinstance(found, Table) and not found.is_partial else _of(list, found)

    def is_true(self, node: ast.expr) -> bool:
        return bool(_of((*_SCALARS, list), self.known(node)))

    def plus(self, left: Any, right: Any) -> Any:
        """Adding an unknown value to a list keeps the known items."""
        if isinstance(left, list) or isinstance(right, list):
            return [*_as_list(left), *_as_list(right)]
        return _of(_SCALARS, left) + _of(_SCALARS, right)

    def _evaluate(self, node: ast.expr) -> Any:
        line = self.line(node)
        match node:
            case ast.Constant(value=value):
                return _of(_SCALARS, value)
            case ast.Name(id=name):
                return self._inner.get(name, self._scope.values.get(name, Symbol(name)))
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                return [item for part in parts for item in self._spread(part)]
            case ast.Dict(keys=keys, values=values):
                table = Table(line)
                for key, part in zip(keys, values, strict=True):
                    self._add(table, key and _of(_SCALARS, self.known(key)), part, self.line(key or part))
                return table
            case ast.Attribute(value=owner, attr=name):
                found = self.known(owner)
                return Symbol(f"{found.name}.{name}") if isinstance(found, Symbol) else _at(found, name, line)
            case ast.Subscript(value=owner, slice=ast.Slice(lower=lower, upper=upper, step=step)):
                ends = (part and self.known(part) for part in (lower, upper, step))
                return _at(self.known(owner), slice(*ends), line)
            case ast.Subscript(value=owner, slice=index):
                return _at(self.known(owner), _of(_SCALARS, self.known(index)), line)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return self.plus(self.value(left), self.value(right))
            case ast.BinOp(left=left, op=op, right=right):
                numbers = [_of((int, float), self.known(part)) for part in (left, right)]
                if max(map(abs, numbers)) > 2**64 or (isinstance(op, ast.Pow) and numbers[1] > 64):
                    raise UnknowableError
                return _ARITHMETIC[type(op)](*numbers)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -_of((int, float), self.known(operand))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return not self.is_true(operand)
            case ast.BoolOp(op=op, values=parts):
                ends_on = isinstance(op, ast.Or)
                return self.known(
                    next((part for part in parts[:-1] if self.is_true(part) == ends_on), parts[-1])
                )
            case ast.Compare(left=left, ops=[op], comparators=[right]):
                return _compare(_of(_SCALARS, self.known(left)), op, self.known(right))
            case ast.IfExp(test=test, body=body, orelse=other):
                return self.known(body if self.is_true(test) else other)
            case ast.JoinedStr(values=parts):
                return "".join(str(_of(_SCALARS, self.known(part))) for part in parts)
            case ast.FormattedValue(value=part, conversion=-1, format_spec=None):
                return self.known(part)
            case ast.ListComp(elt=part, generators=loops) | ast.GeneratorExp(elt=part, generators=loops):
                outer = dict(self._inner)
                try:
                    return [self.value(part) for _ in self._turns(loops)]
                finally:
                    self._inner = outer
            case ast.Call():
                return self._call(node)
        raise UnknowableError

    def _spread(self, node: ast.expr) -> list[Any]:
        return _as_list(self.value(node.value)) if isinstance(node, ast.Starred) else [self.value(node)]

    def _add(self, table: Table, key: Any, node: ast.expr, line: Line) -> None:
        """A key of None stands for `**node`."""
        if key is None:
            table.update(_of(Table, self.known(node)))
        else:
            table.put(key, self.value(node), line)

    def _turns(self, loops: list[ast.comprehension]) -> Iterator[None]:
        if not loops:
            yield None
            return
        for item in self.items(loops[0].iter):
            self._budget.spend(1, self.line(loops[0].iter))
            self._inner |= dict(unpacked(loops[0].target, item))
            if all(map(self.is_true, loops[0].ifs)):
                yield from self._turns(loops[1:])

    def table_of(self, call: ast.Call) -> Table:
        """The dict that `dict` or `update` builds from these arguments."""
        table = Table(self.line(call))
        for key, part in [*((None, part) for part in call.args), *((k.arg, k.value) for k in call.keywords)]:
            self._add(table, key, part, self.line(part))
        return table

    def _call(self, call: ast.Call) -> Any:
        owner = self.known(call.func.value) if isinstance(call.func, ast.Attribute) else None
        if isinstance(call.func, ast.Attribute) and not isinstance(owner, Symbol):
            if call.keywords:
                raise UnknowableError
            return self._method(
                owner, call.func.attr, [self.known(part) for part in call.args], self.line(call)
            )
        name = _of(Symbol, self.known(call.func)).name
        if name == "dict":
            return self.table_of(call)
        match name, [self.known(part) for part in call.args], call.keywords:
            case "locals" | "globals", [], []:
                return self._scope
            case "sum", [list(parts), list(start)], []:
                self._budget.spend(sum(len(_as_list(part)) for part in parts), self.line(call))
                return [*start, *(item for part in parts for item in _as_list(part))]
            case "list" | "tuple", [list(parts)], []:
                return list(parts)
            case "str", [str() | int() as found], []:
                return str(found)
            case "range", ends, []:
                self._budget.spend(len(range(*ends)), self.line(call))
                return list(range(*ends))
            case "zip" | "enumerate", lists, _ if any(map(_bundled_in, lists)):
                # The length of a bundled list is unknown.
                raise UnknowableError
            case "os.path.join", [str(), *_] as parts, []:
                return posixpath.join(*parts)
            case "zip", lists, []:
                return [list(row) for row in zip(*(_of(list, part) for part in lists), strict=False)]
            case "enumerate", [list(parts)], []:
                return [list(pair) for pair in enumerate(parts)]
            case "copy.deepcopy" | "copy.copy", [Table() | list() as found], []:
                copied: dict[int, Any] = {}
                made = copy.deepcopy(found, copied)
                self._budget.spend(len(copied), self.line(call))
                return made
            case "os.getenv" | "os.environ.get", [str(variable), *rest], _:
                return Variable(variable, next((item for item in rest if isinstance(item, str)), None))
        raise UnknowableError

    def _method(self, owner: Any, name: str, arguments: list[Any], line: Line) -> Any:
        if isinstance(owner, str) and name == "format":
            # Only `{}` is supported: a named field can reach attributes, and a width can exhaust memory.
            pieces = owner.split("{}")
            if set("{}") & set("".join(pieces)):
                raise UnknowableError
            fillings = ["", *(str(_of(_SCALARS, item)) for item in arguments)]
            return "".join(filling + piece for filling, piece in zip(fillings, pieces, strict=True))
        if isinstance(owner, str) and name in _OF_TEXT:
            texts = [tuple(item) if isinstance(item, list) else item for item in arguments]
            if name == "replace":
                self._budget.spend(len(owner) * len(_of(str, texts[1])), line)
            return getattr(owner, name)(*texts)
        if isinstance(owner, Table) and name == "copy":
            made = Table(owner.line)
            made.update(owner)
            return made
        if isinstance(owner, Table) and not owner.is_partial:
            if name == "items":
                return [list(pair) for pair in owner.values.items()]
            if name in ("keys", "values"):
                return list(getattr(owner.values, name)())
            if name == "get":
                return owner.values.get(*arguments)
        raise UnknowableError


def unpacked(target: ast.expr, value: Any) -> list[tuple[str, Any]]:
    """Pairs each name in the target of a loop or an assignment with its part of the value."""
    if isinstance(target, ast.Name):
        return [(target.id, value)]
    names, parts = _of((ast.Tuple, ast.List), target).elts, _of(list, value)
    if len(names) != len(parts):
        raise UnknowableError
    return [pair for name, part in zip(names, parts, strict=True) for pair in unpacked(name, part)]


def _at(owner: Any, key: Any, line: Line) -> Any:
    if owner == Symbol("os.environ"):
        return Variable(_of(str, key))
    if isinstance(owner, Table):
        if owner.is_partial and key not in owner.values:
            # Create the missing entry, so that an assignment inside it is recorded.
            owner.put(key, Table(line, is_partial=True), line)
        return owner.values[key]
    bundled = _bundled_in(owner)
    for item in bundled:
        item.picked_at = line
    if bundled and len(owner) > 1:
        # Each bundled entry stands for a list of unknown length.
        raise UnknowableError
    return list(owner) if bundled and isinstance(key, slice) else _of((list, str), owner)[key]


def _bundled_in(value: Any) -> list[Table]:
    return (
        [item for item in value if isinstance(item, Table) and item.module] if isinstance(value, list) else []
    )


def _compare(left: Any, op: ast.cmpop, right: Any) -> bool:
    if not isinstance(op, ast.In | ast.NotIn):
        return bool(_COMPARISONS[type(op)](left, _of(_SCALARS, right)))
    if isinstance(right, Table) and not right.is_partial:
        right = list(right.values)
    among = right if isinstance(right, str) else [_of(_SCALARS, item) for item in _of(list, right)]
    return (left in among) == isinstance(op, ast.In)


def _as_list(value: Any) -> list[Any]:
    return [value] if isinstance(value, Unknown) else _of(list, value)


def _of(kinds: type | tuple[type, ...], value: Any) -> Any:
    if not isinstance(value, kinds):
        raise UnknowableError
    return value
