"""What a template may do.

Jinja's sandbox keeps a template away from Python's internals, but not from a loop of 10^10 turns, a
string of 100 GB, or a memory address in a prompt. So filters and methods are listed one by one, and
every value is charged to an allowance. The allowance counts work, not time: a template that passes
on one machine passes on all.
"""

from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any, NoReturn

from jinja2 import StrictUndefined, Undefined, pass_context
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import SandboxedEnvironment

from evalfleet_api.text import listing, quote
from evalfleet_task.templating.rows import MAX_ROW_LENGTH, CellError, Row, as_text, parse_json, to_json

# In characters. Handling a value costs its length and a step.
ALLOWANCE = 8 * MAX_ROW_LENGTH
STEP = 64
MAX_RANGE = 100_000
_MAX_INTEGER_BITS = 14_000

_JINJA_FILTERS = (
    "abs count first items last length list map max min reject rejectattr reverse select selectattr sort"
    " unique"
)
# The others make a list of a text's characters, each of which takes far more than a character.
_WHOLE_TEXT_FILTERS = ("abs", "count", "first", "items", "last", "length", "reverse")
_TEXT_METHODS = (
    "capitalize count endswith find index isalpha isdigit islower isupper join lower lstrip partition"
    " removeprefix removesuffix replace rpartition rsplit rstrip split splitlines startswith strip title"
    " upper"
)
_METHODS: tuple[tuple[Any, list[str]], ...] = (
    (str, _TEXT_METHODS.split()),
    (list | tuple, ["count", "index"]),
    (dict, ["get", "items", "keys", "values"]),
)
_LOOP_ATTRIBUTES = {
    "index",
    "index0",
    "revindex",
    "revindex0",
    "first",
    "last",
    "length",
    "previtem",
    "nextitem",
}
_NOT_GIVEN = object()


def defined(value: Any) -> Any:
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    return value


def refuse_size() -> NoReturn:
    raise CellError(
        f"the template does too much work, or builds more than {MAX_ROW_LENGTH:,} characters; "
        "simplify it, or prepare the text in the file"
    )


def bounded_range(*arguments: int) -> list[int]:
    numbers = range(*arguments)
    if numbers[MAX_RANGE:]:
        raise CellError(f"range gives at most {MAX_RANGE:,} numbers; ask for fewer")
    return list(numbers)


class Sandbox(SandboxedEnvironment):
    """One for each template, as it holds the allowance of the row being filled in."""

    intercepted_binops = frozenset({"*", "**", "%"})

    def __init__(self) -> None:
        super().__init__(undefined=StrictUndefined, keep_trailing_newline=True, optimized=False)
        self.allowance = ALLOWANCE
        self.globals.clear()
        filters: dict[str, Callable[..., Any]] = {
            name: self.filters[name] if name in _WHOLE_TEXT_FILTERS else self._by_item(self.filters[name])
            for name in _JINJA_FILTERS.split()
        }
        filters |= {name: _on_text(self.filters[name]) for name in ("capitalize", "lower", "title", "upper")}
        filters |= {
            "float": _float,
            "fromjson": _from_json,
            "indent": self._indent,
            "int": _int,
            "join": self._join,
            "remove_between": _remove_between,
            "replace": self._replace,
            "round": _round,
            "string": as_text,
            "sum": _sum,
            "tojson": lambda value, indent=None: to_json(value, indent),
            "trim": lambda value, chars=None: self._method(as_text(value), "strip", chars),
        }
        self.filters = {name: self._metered(function) for name, function in filters.items()}
        self.filters |= {"default": _default, "d": _default}
        self.public_filters = sorted(self.filters)
        # Rewritten templates call these. Taking the context keeps Jinja from running them as it compiles.
        self.filters["_charge"] = pass_context(lambda _, value: self.charge(value))
        self.filters["_text"] = pass_context(lambda _, value: as_text(defined(value)))
        self.filters["_turns"] = pass_context(lambda _, items, cost: self._turns(items, cost))
        tests: dict[str, Any] = dict(self.tests)
        self.tests = {
            name: test if name in ("defined", "undefined") else self._metered(test)
            for name, test in tests.items()
            if name not in ("sameas", "filter", "test", "odd", "even", "divisibleby")
        }
        self.tests["divisibleby"] = self._metered(lambda value, num: _remainder(value, num) == 0)
        self.tests["even"] = self._metered(lambda value: _remainder(value, 2) == 0)
        self.tests["odd"] = self._metered(lambda value: _remainder(value, 2) == 1)

    def charge(self, value: Any) -> Any:
        """Pay for a value with all that it holds, so that [a, a] costs twice a."""
        self._spend(STEP)
        if isinstance(value, str):
            self._build(len(value))
        elif isinstance(value, (list, tuple)):
            for item in value:
                self.charge(defined(item))
        elif isinstance(value, dict):
            for pair in value.items():
                self.charge(pair)
        elif isinstance(value, int):
            if value.bit_length() > _MAX_INTEGER_BITS:
                refuse_size()
            self._spend(value.bit_length())
        return value

    def getitem(self, obj: Any, argument: Any) -> Any:
        obj, key = defined(obj), defined(argument)
        # A filter's `attribute` may be a path of any length, which is followed for each item.
        self._spend(STEP + len(key) if isinstance(key, str) else STEP)
        if isinstance(obj, dict):
            if key not in obj:
                self._spend(sum(STEP + len(name) if isinstance(name, str) else STEP for name in obj))
            key = obj.column(key) if isinstance(obj, Row) and isinstance(key, str) else key
            if key in obj:
                return obj[key]
            kind = "column" if isinstance(obj, Row) else "key"
            return self.undefined(
                f"there is no {kind} {_show(argument)}; use one of {listing(map(str, obj))}"
            )
        if isinstance(obj, str | list | tuple):
            # Every CSV cell is text, and choices[label] should work there as it does in JSON.
            index = int(key) if isinstance(key, str) and key.strip().isdecimal() else key
            if isinstance(index, int) and -len(obj) <= index < len(obj):
                return obj[index]
        return self.undefined(f"{_show(obj)} has no item {_show(key)}; correct the template or the row")

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, LoopContext) and attribute in _LOOP_ATTRIBUTES:
            return getattr(obj, attribute)
        item = self.getitem(obj, attribute)
        if isinstance(item, Undefined) and any(
            isinstance(obj, kind) and attribute in names for kind, names in _METHODS
        ):
            return partial(self._method, obj, attribute)
        return item

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if defined(function) is not bounded_range and not isinstance(function, partial):
            raise CellError(f"{_show(function)} is not a function; remove the ()")
        # Jinja adds these to every call in a loop.
        kwargs.pop("_loop_vars", None)
        return function(*map(defined, args), **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        left, right = defined(left), defined(right)
        if operator == "%":
            return _remainder(left, right)
        if operator == "**":
            if abs(right) * int(abs(left)).bit_length() > _MAX_INTEGER_BITS:
                refuse_size()
            return left**right
        for items, times in ((left, right), (right, left)):
            if isinstance(items, str | list | tuple) and isinstance(times, int):
                size = len(items) * max(times, 0)
                if isinstance(items, str):
                    self._build(size)
                else:
                    self._spend(size * STEP)
        return left * right

    def _spend(self, cost: int) -> None:
        self.allowance -= cost
        if self.allowance < 0:
            refuse_size()

    def _build(self, characters: int) -> None:
        if characters > MAX_ROW_LENGTH:
            refuse_size()
        self._spend(characters)

    def _by_item(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def by_item(*args: Any, **kwargs: Any) -> Any:
            # Jinja gives some filters its context first.
            items = args[hasattr(function, "jinja_pass_arg")]
            if isinstance(items, str):
                self._spend(len(items) * STEP)
            elif isinstance(items, list | tuple):
                # Such numbers can all have one hash, and `unique` then compares each with each.
                self._spend(sum(isinstance(item, int) and item.bit_length() > 60 for item in items) ** 2)
            return function(*args, **kwargs)

        return by_item

    def _metered(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def metered(*args: Any, **kwargs: Any) -> Any:
            # select and map call a test or a filter for each item, with the same other arguments.
            for argument in (*args, *kwargs.values()):
                self.charge(defined(argument))
            result = function(*args, **kwargs)
            return self.charge(list(result) if isinstance(result, Iterator) else result)

        return metered

    def _turns(self, items: Any, cost: int) -> Any:
        self._spend(len(_many(items)) * cost)
        return items

    def _method(self, owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
        self.charge(owner)
        if name == "join":
            return self._join(args[0], owner)
        if name == "replace":
            return self._replace(owner, *args)
        if name == "get" and args:
            return _default(self.getitem(owner, args[0]), args[1] if len(args) > 1 else None)
        if name in ("strip", "lstrip", "rstrip", "rsplit", "rpartition"):
            # At worst these compare each character with the whole argument.
            self._spend(
                len(owner) * sum(len(a) for a in (*args, *kwargs.values()) if isinstance(a, str)) // STEP
            )
        if name == "index" and args and args[0] not in owner:
            raise CellError(f"{_show(args[0])} is not in {_show(owner)}; correct the template or the row")
        result = getattr(owner, name)(*args, **kwargs)
        return list(result) if isinstance(owner, dict) else result

    def _join(self, items: Any, d: Any = "", attribute: str | None = None) -> str:
        picked = (
            _many(items) if attribute is None else [self.getitem(item, attribute) for item in _many(items)]
        )
        self._build(len(picked) * len(as_text(d)))
        return as_text(d).join(as_text(defined(item)) for item in picked)

    def _replace(self, value: Any, old: Any, new: Any, count: int = -1) -> str:
        text, old, new = as_text(value), as_text(old), as_text(new)
        self._build(text.count(old) * len(new))
        return text.replace(old, new, count)

    def _indent(self, value: Any, width: int = 4, first: bool = False) -> str:
        lines = as_text(value).split("\n")
        self._spend(len(lines) * (max(width, 0) + STEP))
        return "\n".join(
            " " * width + line if line and (first or n) else line for n, line in enumerate(lines)
        )


def _show(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"a list of {len(value)}"
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, int | float | None):
        return to_json(value)[:60]
    return "an object" if isinstance(value, dict) else "a function"


def _many(items: Any) -> Any:
    if isinstance(items, str):
        raise CellError(
            f"{quote(items)} is text, not a list; add | fromjson if it holds a JSON list, "
            'or .split(",") to cut it, or | list for its characters'
        )
    if not isinstance(defined(items), list | tuple | dict):
        raise CellError(f"{_show(items)} is not a list; correct the template or the row")
    return items


def _on_text(function: Callable[..., Any]) -> Callable[[Any], Any]:
    return lambda value: function(as_text(value))


def _default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    """Unlike Jinja's own, this also stands in for null, which is how JSON says "missing"."""
    is_missing = isinstance(value, Undefined) or value is None or (boolean and not value)
    return default_value if is_missing else value


def _convert(kind: Callable[[Any], Any], name: str, value: Any, default: Any) -> Any:
    """Jinja's own filters give 0 for what is no number, which would make choice A the right one."""
    try:
        return kind(value)
    except (TypeError, ValueError, OverflowError):
        if default is _NOT_GIVEN:
            raise CellError(f"{_show(value)} is not {name}; correct the cell") from None
        return default


def _int(value: Any, default: Any = _NOT_GIVEN) -> Any:
    whole = value.strip().removesuffix(".0") if isinstance(value, str) else value
    return _convert(int, "a whole number", whole, default)


def _float(value: Any, default: Any = _NOT_GIVEN) -> Any:
    return _convert(float, "a number", value, default)


def _round(value: float, precision: int = 0) -> float:
    return round(value, max(-300, min(precision, 300)))


def _sum(items: Any) -> Any:
    return sum(_many(items))


def _remainder(left: Any, right: Any) -> Any:
    if isinstance(left, str):
        raise CellError("% is for numbers; convert text with | int, or join it with ~")
    return left % right


def _from_json(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return parse_json(value)
    except CellError as error:
        raise CellError(f"fromjson cannot read {quote(value)}: {error}; correct the cell") from None


def _remove_between(value: Any, opening: str, closing: str) -> str:
    """With the marks, wherever both are on one line."""
    if not (opening and closing):
        raise CellError('remove_between needs two marks, as in remove_between("[", "]")')
    lines = []
    for line in as_text(value).split("\n"):
        kept, position = [], 0
        while (start := line.find(opening, position)) >= 0 and (
            end := line.find(closing, start + len(opening))
        ) >= 0:
            kept.append(line[position:start])
            position = end + len(closing)
        lines.append("".join(kept) + line[position:])
    return "\n".join(lines)
