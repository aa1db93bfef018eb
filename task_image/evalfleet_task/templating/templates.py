"""A manifest field's template: parsed once, rewritten so that its work is metered, and rendered per row."""

from collections.abc import Mapping, Set
from functools import cached_property, lru_cache
from typing import Any

from jinja2 import StrictUndefined, TemplateError, TemplateSyntaxError, UndefinedError, meta, nodes
from jinja2.visitor import NodeTransformer

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.text import listing, quote
from evalfleet_task.templating import sandbox
from evalfleet_task.templating.filters import defined
from evalfleet_task.templating.placeholders import Placeholder, foreign_placeholders
from evalfleet_task.templating.rows import (
    MAX_ROW_LENGTH,
    CellError,
    Row,
    as_text,
    fold,
    is_unicode,
    refusal,
    to_json,
)
from evalfleet_task.templating.sandbox import SANDBOX

_STATEMENTS = (nodes.Output, nodes.If, nodes.For, nodes.Assign, nodes.With)
_MISTAKES = (TemplateError, ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
_RESULT = "result"
# Names that only the rewritten template has. They keep row["x"] and range(3) working beside columns
# named row and range, and make a column of `self`, which Jinja takes for the template.
_WHOLE_ROW, _RANGE, _SELF = "_whole_row_", "_range_", "_self_"


class _Compiled:
    """What follows from a template's source alone."""

    def __init__(self, source: str) -> None:
        tree = _parse(source)
        _require_allowed(tree)
        own = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
        # These are the names that may refer to columns.
        self.names = _names_in(tree) - own
        expression = _sole_expression(tree)
        self.is_one_expression = expression is not None
        # Most answers and choices only print one column, and those skip Jinja.
        self.column = _column_named_by(expression)
        self.constant = _sole_text(tree)
        # True if the template only selects and tidies a cell, and computes nothing.
        self.passes_a_cell_on = bool(self.names) and not any(map(_computes, tree.find_all(nodes.Node)))
        self.foreign = list(foreign_placeholders(source, SANDBOX))
        if expression is not None:
            tree = nodes.Template([nodes.Assign(nodes.Name(_RESULT, "store"), expression)])
        self.tree = _Rewriter(own).visit(tree).set_lineno(1).set_environment(SANDBOX)
        self.looked_up = {name.name for name in self.tree.find_all(nodes.Name) if name.ctx == "load"}
        self.code = SANDBOX.from_string(self.tree)
        # There are no globals, and Jinja would search an empty ChainMap for every row.
        self.code.globals = {}


# Loading one dataset needs each of its templates several times.
_compile = lru_cache(maxsize=256)(_Compiled)


class Template:
    def __init__(self, source: str, field: str, file: str, *, withheld: Set[str] = frozenset()) -> None:
        """A placeholder that names a column in `withheld`, as "End with {answer}" does, is meant as text."""
        self.field = field
        try:
            self._compiled = compiled = _compile(source)
        except TemplateSyntaxError as error:
            reason = (error.message or "").rstrip(".")
            raise refusal(
                file, field, f"line {error.lineno} of the template: {reason}; correct the template"
            ) from None
        except (RecursionError, SyntaxError, MemoryError, ValueError):
            raise refusal(
                file, field, "the template is too deeply nested or too large; simplify it"
            ) from None
        self.names, self.column = set(compiled.names), compiled.column
        self.is_one_expression, self.passes_a_cell_on = compiled.is_one_expression, compiled.passes_a_cell_on
        self._constant = compiled.constant
        self._foreign = [found for found in compiled.foreign if fold(found.name) not in withheld]

    @classmethod
    def of_expression(cls, source: str, field: str, file: str) -> "Template":
        has_braces = source.lstrip().startswith("{{")
        template = cls(source.strip() if has_braces else "{{ " + source + " }}", field, file)
        if not template.is_one_expression:
            raise refusal(file, field, "this is not one expression; write a column's name, such as options")
        return template

    @cached_property
    def variables(self) -> set[str]:
        """The variables that the template reads: x in `{% set x = x | trim %}`, but not in `row.x`."""
        return meta.find_undeclared_variables(self._compiled.tree)

    def render(self, row: Row, helpers: Mapping[str, Any]) -> str:
        return self.text_of(self.evaluate(row, helpers), row)

    def evaluate(self, row: Row, helpers: Mapping[str, Any]) -> Any:
        """The text, or the value itself where the template is one `{{ expression }}`."""
        if self.column is not None and self.column in row:
            return row[self.column]
        try:
            self._refuse_foreign_placeholders(row, helpers)
            if self._constant is not None:
                return self._constant
            return self._run({name: self._look_up(name, row, helpers) for name in self._compiled.looked_up})
        except (CellError, UndefinedError) as error:
            raise self.refusal(row, error) from None
        except _MISTAKES as error:
            raise self.refusal(row, _explain(error)) from None

    def text_of(self, value: object, row: Row) -> str:
        try:
            return checked_text(value)
        except CellError as error:
            raise self.refusal(row, error) from None

    def refusal(self, row: Row, problem: object) -> InvalidInputError:
        return refusal(row.origin, self.field, problem)

    def _refuse_foreign_placeholders(self, row: Row, helpers: Mapping[str, Any]) -> None:
        # A single letter is a choice's label, even if a column has that name.
        whole = self._constant or ""
        bare = [Placeholder(whole, whole)] if len(whole) > 1 and whole in row else []
        for text, name in (*bare, *self._foreign):
            if name in helpers or row.column(name) is not None:
                cell = name if name.isidentifier() else f"row[{to_json(name)}]"
                raise CellError(
                    f"{quote(text)} is not filled in, as templates are Jinja; write {{{{ {cell} }}}}, "
                    f"or for that very text {{{{ {to_json(text)} }}}}"
                )

    def _run(self, variables: dict[str, Any]) -> Any:
        SANDBOX.row.allowance = sandbox.ALLOWANCE
        context = self._compiled.code.new_context(variables, shared=True)
        parts, length = [], 0
        for part in self._compiled.code.root_render_func(context):
            parts.append(part)
            length += len(part)
            if length > MAX_ROW_LENGTH:
                sandbox.refuse_size()
        return defined(context.vars[_RESULT]) if self.is_one_expression else "".join(parts)

    def _look_up(self, name: str, row: Row, helpers: Mapping[str, Any]) -> Any:
        if name == _RANGE:
            return sandbox.bounded_range
        if name == _WHOLE_ROW:
            cell = row.get("row")
            return cell if isinstance(cell, dict) else row
        name = "self" if name == _SELF else name
        if (column := row.column(name)) is not None:
            return row[column]
        if name in helpers:
            return helpers[name]
        return row if name == "row" else _UnknownColumn(obj=row, name=name)


def checked_text(value: object) -> str:
    """Raises CellError for what cannot be printed, stored or sent."""
    text = as_text(value)
    if len(text) > MAX_ROW_LENGTH:
        sandbox.refuse_size()
    if not is_unicode(text):
        raise CellError(r"the text is not valid Unicode; remove the lone surrogate (\ud800 to \udfff)")
    return text


class _UnknownColumn(StrictUndefined):
    """Builds its message only if it is used: loop variables and optional columns are looked up too."""

    __slots__ = ()

    @property
    def _undefined_message(self) -> str:
        name, columns = quote(self._undefined_name or ""), listing(self._undefined_obj)
        return f"there is no column {name}; use one of {columns}"


def _explain(error: Exception) -> str:
    reason = str(error)[:200].replace("NoneType", "null").rstrip(".")
    hint = " (a CSV cell is text until | int or | float converts it)" if "str" in reason else ""
    return f"the template fails on this row: {reason}; correct the template or the row{hint}"


def _parse(source: str) -> nodes.Template:
    if "\r" not in source:
        return SANDBOX.parse(source)
    # Jinja turns every line end into \n, so \r travels as a white space that the template does not use.
    spare = (
        code
        for code in range(0x2000, 0x200B)
        if chr(code) not in source and f"{code:x}" not in source.lower()
    )
    stand_in = chr(next(spare, 0x1F))
    tree = SANDBOX.parse(source.replace("\r", stand_in))
    for data in tree.find_all(nodes.TemplateData):
        data.data = data.data.replace(stand_in, "\r")
    for constant in tree.find_all(nodes.Const):
        if isinstance(constant.value, str):
            constant.value = constant.value.replace(stand_in, "\r")
    return tree


def _require_allowed(tree: nodes.Template) -> None:
    for statement in tree.find_all(nodes.Stmt):
        if not isinstance(statement, _STATEMENTS) or getattr(statement, "recursive", False):
            problem = "the only tags are if, for (not recursive), set name = value, with and raw"
            raise TemplateSyntaxError(problem, statement.lineno)
    for used in tree.find_all(nodes.Filter):
        if used.name not in SANDBOX.public_filters:
            problem = f"there is no filter {used.name!r} (there are {', '.join(SANDBOX.public_filters)})"
            raise TemplateSyntaxError(problem, used.lineno)


def _names_in(tree: nodes.Template) -> set[str]:
    names = {name.name for name in tree.find_all(nodes.Name)}
    return names | {name for node in tree.find_all(nodes.Expr) if (name := _column_named_by(node))}


def _sole_expression(tree: nodes.Template) -> nodes.Expr | None:
    match tree.body:
        case [nodes.Output(nodes=[nodes.Expr() as only])] if not isinstance(only, nodes.TemplateData):
            return only
    return None


def _sole_text(tree: nodes.Template) -> str | None:
    """The text of a template that has no tags, such as a choice that is a letter."""
    match tree.body:
        case [nodes.Output(nodes=[nodes.TemplateData(data=text)])]:
            return text
    return None


def _computes(node: nodes.Node) -> bool:
    is_search = isinstance(node, nodes.Getattr) and node.attr in ("index", "index0")
    return is_search or isinstance(node, nodes.Add | nodes.Sub | nodes.CondExpr | nodes.If | nodes.Dict)


def _column_named_by(node: nodes.Node | None) -> str | None:
    match node:
        case nodes.Name(name=name) | nodes.Getattr(node=nodes.Name(name="row"), attr=name):
            return name
        case nodes.Getitem(node=nodes.Name(name="row"), arg=nodes.Const(value=str() as name)):
            return name
    return None


def _filtered(name: str, node: nodes.Node, *arguments: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(node, name, list(arguments), [], None, None)


class _Rewriter(NodeTransformer):
    """Sends every value through the sandbox's `_charge`, and all that is printed through `_text`."""

    def __init__(self, own_names: set[str]) -> None:
        self._own_names = own_names

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> Any:
        match node:
            case nodes.TemplateData() | nodes.Name(ctx="store" | "param") | nodes.Tuple(ctx="store"):
                return node
            case nodes.Slice():
                return self.generic_visit(node)
            case nodes.Expr():
                return _filtered("_charge", self._uncharged(node))
            case nodes.Output():
                node.nodes = [
                    n if isinstance(n, nodes.TemplateData) else self._printed(n) for n in node.nodes
                ]
                return node
            case nodes.For():
                cost = sandbox.STEP * sum(1 for _ in node.find_all(nodes.Node))
                if isinstance(node.iter, nodes.Const):
                    node.iter = _filtered("list", node.iter)  # for letter in "ABCD"
                self.generic_visit(node)
                node.iter = _filtered("_turns", node.iter, nodes.Const(cost))
                return node
        return self.generic_visit(node)

    def _printed(self, node: nodes.Expr) -> nodes.Expr:
        return _filtered("_text", self.visit(node))

    def _uncharged(self, node: nodes.Expr) -> nodes.Expr:
        match node:
            case nodes.Name(name="self") if "self" not in self._own_names:
                node.name = _SELF
            case nodes.Getitem(node=nodes.Name(name="row"), arg=nodes.Const(value=str())) if (
                "row" not in self._own_names
            ):
                node.node = nodes.Name(_WHOLE_ROW, "load")
            case nodes.Getitem() | nodes.Getattr():
                # Picking from a value costs nothing like its size, so only what is picked is charged.
                owner = node.node
                if isinstance(node, nodes.Getitem):
                    is_written = isinstance(node.arg, nodes.Const | nodes.Neg | nodes.Slice)
                    index = self.visit(node.arg)
                    node.arg = index if is_written else _filtered("_computed", index)
                is_path = isinstance(owner, nodes.Name | nodes.Getitem | nodes.Getattr)
                is_slice = isinstance(owner, nodes.Getitem) and isinstance(owner.arg, nodes.Slice)
                node.node = self._uncharged(owner) if is_path and not is_slice else self.visit(owner)
            case nodes.Concat():
                node.nodes = [self._printed(part) for part in node.nodes]
            case _:
                if isinstance(node, nodes.CondExpr) and node.expr2 is None:
                    node.expr2 = nodes.Const("")
                if isinstance(node, nodes.Call) and getattr(node.node, "name", "") == "range":
                    node.node = nodes.Name(_RANGE, "load")
                self.generic_visit(node)
        return node
