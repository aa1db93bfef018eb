"""Reading --model_args so that none is passed over: a key that nothing takes is refused."""

from collections.abc import Mapping
from typing import Any, TypeVar

from evalfleet_api.errors import InvalidInputError

_Value = TypeVar("_Value", str, int, float, bool, dict[str, Any])
_KINDS = {str: "a text", int: "a whole number", float: "a number", bool: "True or False", dict: "a mapping"}
HIDDEN = "***"


class ModelArgs:
    def __init__(self, given: Mapping[str, Any]) -> None:
        self._left = {key: value for key, value in given.items() if value is not None}
        # The arguments as the results and the terminal may show them.
        self.shown = dict(given)

    def take(self, key: str, kind: type[_Value], *, is_secret: bool = False) -> _Value | None:
        value = self._left.pop(key, None)
        if value is None:
            return None
        if is_secret:
            self.shown[key] = HIDDEN
        # JSON and YAML write a revision or a key of digits as a number.
        if type(value) is int and kind in (str, float):
            value = kind(value)  # type: ignore[call-overload]
        if type(value) is not kind:
            raise refusal(key, f"expected {_KINDS[kind]}")
        return value

    def take_count(self, key: str) -> int | None:
        number = self.take(key, int)
        if number is not None and number < 1:
            raise refusal(key, "expected a whole number above 0")
        return number

    def require(self, *keys: str, what: str) -> str:
        """The first of these keys that is given."""
        for text in [self.take(key, str) for key in keys]:
            if text:
                return text
        raise refusal(keys[0], f"it is missing; set it to {what}")

    def ignore(self, *keys: str) -> None:
        """For keys that cannot change a result."""
        for key in keys:
            self._left.pop(key, None)

    def refuse(self, key: str, remedy: str, *, unless: tuple[object, ...] = ()) -> None:
        """`unless` holds the values that ask for what evalfleet does anyway."""
        if key in self._left and self._left.pop(key) not in unless:
            raise refusal(key, remedy)

    def take_rest(self) -> dict[str, Any]:
        rest, self._left = self._left, {}
        return rest


def refusal(key: str, words: str) -> InvalidInputError:
    """It never quotes the value, which may be a key."""
    return InvalidInputError(f"--model_args {key}: {words}")
