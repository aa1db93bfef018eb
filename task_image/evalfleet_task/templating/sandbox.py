"""The sandbox that templates run in: what they may call, and how much work they may do.

Jinja's sandbox keeps a template away from Python's internals, but not from a loop of 10^10 turns, a
string of 100 GB, or a memory address in a prompt. So filters and methods are listed one by one, and
every value is charged to an allowance that is the same on all machines. `process.bounding` cannot replace
the allowance: its timer stops neither a long call into C, such as comparing nested lists, nor another thread.
"""

import threading
from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any, NoReturn

from jinja2 import StrictUndefined, Undefined, pass_context
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import SandboxedEnvironment

from evalfleet_api.text import listing
from evalfleet_task.templating.filters import FILTERS, as_items, defined, described, or_default, remainder
from evalfleet_task.templating.rows import MAX_ROW_LENGTH, CellError, Row, as_text

# The allowance is in characters. Handling a value costs its length plus one step.
ALLOWANCE = 8 * MAX_ROW_LENGTH
STEP = 64
MAX_RANGE = 100_000
_MAX_INTEGER_BITS = 14_000

# Templates may use these of Jinja's filters.
_WHOLE_TEXT_FILTERS = ("abs", "count", "first", "items", "last", "length", "reverse")
_LETTER_CASE_FILTERS = ("capitalize", "lower", "title", "upper")
# These make a list of a text's characters, each of which takes far more than a character.
_BY_ITEM_FILTERS = (
    *("list", "map", "max", "min", "sort", "unique"),
    *("reject", "rejectattr", "select", "selectattr"),
)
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


class _BelowZero(int):
    """A computed negative index. A label of -1 means "none", and must not pick the last choice."""


def _computed(index: Any) -> Any:
    return _BelowZero(index) if isinstance(index, int) and index < 0 else index


class Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "%"})

    def __init__(self) -> None:
        super().__init__(undefined=StrictUndefined, keep_trailing_newline=True, optimized=False)
        # Its `allowance` is what is left for the row that this thread is rendering.
        self.row = threading.local()
        self.globals.clear()
        self.filters = self._allowed_filters()
        self.public_filters = sorted(self.filters)
        # Rewritten templates call these. Taking the context keeps Jinja from running them as it compiles.
        self.filters["_charge"] = pass_context(lambda _, value: self.charge(value))
        self.filters["_text"] = pass_context(lambda _, value: as_text(defined(value)))
        self.filters["_computed"] = pass_context(lambda _, index: _computed(index))
        self.filters["_turns"] = pass_context(lambda _, items, cost: self._turns(items, cost))
        self.tests = self._allowed_tests()

    def charge(self, value: Any) -> Any:
        """Charges for a value and everything in it, so that [a, a] costs twice as much as a."""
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
                f"there is no {kind} {described(argument)}; use one of {listing(map(str, obj))}"
            )
        if isinstance(obj, str | list | tuple):
            # Every CSV cell is text, and choices[label] should work there as it does in JSON.
            index = int(key) if isinstance(key, str) and key.strip().isdecimal() else key
            first = 0 if isinstance(index, _BelowZero) else -len(obj)
            if isinstance(index, int) and first <= index < len(obj):
                return obj[index]
        return self.undefined(
            f"{described(obj)} has no item {described(key)}; correct the template or the row"
        )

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
            raise CellError(f"{described(function)} is not a function; remove the ()")
        # Jinja adds these to every call in a loop.
        kwargs.pop("_loop_vars", None)
        return function(*map(defined, args), **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        left, right = defined(left), defined(right)
        if operator == "%":
            return remainder(left, right)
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

    def _allowed_filters(self) -> dict[str, Any]:
        jinjas: dict[str, Any] = self.filters
        filters = {
            **{name: jinjas[name] for name in _WHOLE_TEXT_FILTERS},
            **{name: self._by_item(jinjas[name]) for name in _BY_ITEM_FILTERS},
            **{name: _on_text(jinjas[name]) for name in _LETTER_CASE_FILTERS},
            **FILTERS,
            # These can build or do far more than their arguments cost, so they pay beforehand.
            "indent": self._indent,
            "join": self._join,
            "replace": self._replace,
            "trim": lambda value, chars=None: self._method(as_text(value), "strip", chars),
        }
        metered = {name: self._metered(function) for name, function in filters.items()}
        # Metering refuses an undefined value, which is what these are for.
        return metered | {"default": or_default, "d": or_default}

    def _allowed_tests(self) -> dict[str, Any]:
        tests: dict[str, Any] = {
            **self.tests,
            # Jinja's versions use %, which on a text is formatting and can build any size.
            "divisibleby": lambda value, num: remainder(value, num) == 0,
            "even": lambda value: remainder(value, 2) == 0,
            "odd": lambda value: remainder(value, 2) == 1,
        }
        return {
            name: test if name in ("defined", "undefined") else self._metered(test)
            for name, test in tests.items()
            if name not in ("sameas", "filter", "test")
        }

    def _spend(self, cost: int) -> None:
        left = self.row.allowance = self.row.allowance - cost
        if left < 0:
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
        self._spend(len(as_items(items)) * cost)
        return items

    def _method(self, owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
        self.charge(owner)
        if name == "join":
            return self._join(args[0], owner)
        if name == "replace":
            return self._replace(owner, *args)
        if name == "get" and args:
            return or_default(self.getitem(owner, args[0]), args[1] if len(args) > 1 else None)
        if name in ("strip", "lstrip", "rstrip", "rsplit", "rpartition"):
            # At worst these compare each character with the whole argument.
            self._spend(
                len(owner) * sum(len(a) for a in (*args, *kwargs.values()) if isinstance(a, str)) // STEP
            )
        if name == "index" and args and args[0] not in owner:
            raise CellError(
                f"{described(args[0])} is not in {described(owner)}; correct the template or the row"
            )
        result = getattr(owner, name)(*args, **kwargs)
        return list(result) if isinstance(owner, dict) else result

    def _join(self, items: Any, d: Any = "", attribute: str | None = None) -> str:
        picked = (
            as_items(items)
            if attribute is None
            else [self.getitem(item, attribute) for item in as_items(items)]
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


def _on_text(function: Callable[..., Any]) -> Callable[[Any], Any]:
    return lambda value: function(as_text(value))


SANDBOX = Sandbox()
