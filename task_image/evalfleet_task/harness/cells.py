"""A task's row, as it is stored in a plan. Eval grades that copy, whatever has become of the dataset."""

import base64
import datetime
import decimal
import io
import math
import pickle
from collections.abc import Mapping
from typing import Any

_KEPT = (datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone)
_CLASSES = {(kind.__module__, kind.__name__): kind for kind in (*_KEPT, decimal.Decimal)}


class _Unpickler(pickle.Unpickler):
    """Anyone may have written a plan, so it can hold data and no code."""

    def find_class(self, module: str, name: str) -> type:
        if (module, name) not in _CLASSES:
            raise pickle.UnpicklingError(f"a stored row cannot hold a {module}.{name}")
        return _CLASSES[module, name]


def plain(value: Any) -> Any:
    """As JSON can hold it. What JSON lacks becomes text."""
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=repr)
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    # The text of most objects holds an address, which would change the version.
    return str(value) if type(value) in (bytes, *_CLASSES.values()) else f"<{type(value).__name__}>"


def pack(row: Any) -> str:
    """Keeps tuples, dates and NaN, which JSON would change."""
    return base64.b64encode(pickle.dumps(_storable(row), protocol=4)).decode()


def unpack(text: str) -> Any:
    return _Unpickler(io.BytesIO(base64.b64decode(text))).load()


def restored(columns: Any, exact: Mapping[str, Any], variant: str = "row") -> Any:
    """A new copy of a row: from its packed form in `exact` if it has one, and else from its plain columns."""
    packed = exact.get(variant) or exact.get("row")
    return unpack(packed) if packed else plain(columns)


def _storable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_storable(name): _storable(item) for name, item in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(map(_storable, value))
    if isinstance(value, datetime.datetime) and (offset := value.utcoffset()) is not None:
        return value.replace(tzinfo=datetime.timezone(offset))
    return value if type(value) in (float, bytes, *_CLASSES.values()) else plain(value)
