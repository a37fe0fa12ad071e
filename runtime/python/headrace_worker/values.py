"""Rows as JSON, with their bytes and arrays beside it. `values.ts`, one folder up, describes the form."""

from __future__ import annotations

import dataclasses
import datetime as dt
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, Union

import numpy as np
from numpy.typing import NDArray

from .errors import StageError

Part = Union[bytes, memoryview]

ALIGNMENT = 64
LARGE_BYTES = 1 << 20
MAX_DEPTH = 64
MAX_EXACT_INT = 2**53 - 1
_EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)


class Attachments:
    """The bytes that travel beside some JSON."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.size = 0
        #: Characters of the strings in the JSON, which count when deciding that a reply is large.
        self.text_size = 0

    def align(self) -> int:
        if padding := -self.size % ALIGNMENT:
            self.write(bytes(padding))
        return self.size

    def write(self, data: Any) -> None:
        """A large part is not copied, since it is sent before the user's code runs again."""
        view = memoryview(data)
        if view.nbytes:
            self.parts.append(view.cast("B") if view.nbytes >= LARGE_BYTES else view.tobytes())
            self.size += view.nbytes

    def add(self, data: Any) -> dict[str, int]:
        at = self.align()
        self.write(data)
        return {"at": at, "size": self.size - at}

    def take(self, other: Attachments) -> int:
        """Moves the parts of `other` here, and gives the offset at which they start."""
        at = self.align() if other.size else 0
        self.parts += other.parts
        other.parts = []
        self.size += other.size
        self.text_size += other.text_size
        return at

    def is_large(self) -> bool:
        return self.size + self.text_size >= LARGE_BYTES


class NanosecondDatetime(dt.datetime):
    """Carries what is finer than a microsecond through a function, under the name that pandas uses."""

    nanosecond = 0


def reviver(payload: NDArray[np.uint8]) -> Callable[[dict[str, Any]], Any]:
    """An `object_hook` for `json.loads`. Arrays are views of the payload."""

    def revive(plain: dict[str, Any]) -> Any:
        tag = plain.get("$")
        if tag is None:
            return plain
        if tag in _FROM_PLAIN:
            return _FROM_PLAIN[tag](plain["v"])
        if tag == "instant":
            return _instant(plain["ms"], plain["ns"], plain["as"])
        data = payload[plain["at"] : plain["at"] + plain["size"]]
        return data.tobytes() if tag == "bytes" else data.view(plain["dtype"]).reshape(plain["shape"])

    return revive


def _pairs_to_dict(pairs: list[list[Any]]) -> Any:
    try:
        return dict(pairs)
    except TypeError:  # Arrow allows keys that Python cannot hash.
        return [tuple(pair) for pair in pairs]


_FROM_PLAIN: dict[str, Callable[[Any], Any]] = {
    "int": int,
    "float": float,
    "decimal": Decimal,
    "object": dict,
    "map": _pairs_to_dict,
}


def _instant(milliseconds: int, nanoseconds: int, form: str) -> dt.date | np.datetime64:
    try:
        moment = _EPOCH + dt.timedelta(milliseconds=milliseconds, microseconds=nanoseconds // 1000)
    except OverflowError:  # Python's years end at 9999.
        return np.datetime64(milliseconds, "ms")
    if form == "date":
        return moment.date()
    if form == "utc":
        moment = moment.replace(tzinfo=dt.timezone.utc)
    if nanoseconds % 1000 == 0:
        return moment
    exact = NanosecondDatetime.combine(moment.date(), moment.timetz())
    exact.nanosecond = nanoseconds % 1000
    return exact


class _UnstorableError(Exception):
    pass


def row_to_plain(row: Mapping[Any, Any], attachments: Attachments) -> Any:
    plain = {}
    for name, value in row.items():
        if not isinstance(name, str):
            raise StageError(f"A row has the key {name!r}. Column names must be strings.")
        try:
            plain[name] = _to_plain(value, attachments, 1)
        except _UnstorableError as error:
            raise StageError(f'Column "{name}" holds {error}') from None
    return _escape(plain)


def _escape(plain: dict[str, Any]) -> Any:
    return {"$": "object", "v": list(plain.items())} if "$" in plain else plain


def _to_plain(value: Any, attachments: Attachments, depth: int) -> Any:
    kind = type(value)
    if kind is str:
        attachments.text_size += len(value)
        return value
    if kind is int:
        return value if -MAX_EXACT_INT <= value <= MAX_EXACT_INT else {"$": "int", "v": str(value)}
    if kind is float:
        # The remainder of an infinity is NaN, which fails the test as a whole number does.
        return value if value % 1 > 0 else {"$": "float", "v": repr(value)}
    if value is None or kind is bool:
        return value
    if depth > MAX_DEPTH:
        raise _UnstorableError(f"a value nested more than {MAX_DEPTH} deep, or one that contains itself.")
    if isinstance(value, (list, tuple)):
        attachments.text_size += 8 * len(value)
        return [_to_plain(item, attachments, depth + 1) for item in value]
    if isinstance(value, Mapping):
        return _mapping_to_plain(value, attachments, depth + 1)
    return _other_to_plain(value, attachments, depth + 1)


def _mapping_to_plain(value: Mapping[Any, Any], attachments: Attachments, depth: int) -> Any:
    if all(isinstance(key, str) for key in value):
        return _escape({key: _to_plain(item, attachments, depth) for key, item in value.items()})
    return {"$": "map", "v": _to_plain(list(value.items()), attachments, depth)}


def _other_to_plain(value: Any, attachments: Attachments, depth: int) -> Any:
    if isinstance(value, (bytes, bytearray, memoryview)):
        return {"$": "bytes", **attachments.add(bytes(value))}
    if isinstance(value, (dt.date, np.datetime64)):
        return _instant_to_plain(value)
    if (array := as_ndarray(value)) is not None:
        if array.ndim == 0 or array.dtype.kind not in "iuf":
            items = list(array) if array.dtype.kind == "M" and array.ndim else array.tolist()
            return _to_plain(items, attachments, depth)
        array = storable(array)
        return {
            "$": "array",
            "dtype": array.dtype.name,
            "shape": array.shape,
            **attachments.add(array.ravel()),
        }
    return _to_plain(_simpler(value), attachments, depth)


def _simpler(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, (str, PurePath)):
        return str(value)
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise _UnstorableError(
        f"a {type(value).__name__}, which cannot be stored. "
        "Use numbers, strings, bytes, dates, arrays, lists and dicts."
    )


def _instant_to_plain(value: dt.date | np.datetime64) -> Any:
    if value != value:  # Not a time, in NumPy and in pandas.
        return None
    if isinstance(value, np.datetime64):
        whole = value.astype("datetime64[ms]")
        return {
            "$": "instant",
            "ms": int(whole.astype("int64")),
            "ns": int((value - whole).astype("m8[ns]").astype(int)),
        }
    moment = value if isinstance(value, dt.datetime) else dt.datetime(value.year, value.month, value.day)
    naive = dt.datetime.combine(moment.date(), moment.time())
    microseconds = (naive - _EPOCH - (moment.utcoffset() or dt.timedelta())) // _MICROSECOND
    nanoseconds = microseconds % 1000 * 1000 + getattr(value, "nanosecond", 0)
    return {"$": "instant", "ms": microseconds // 1000, "ns": nanoseconds}


def as_ndarray(value: Any) -> NDArray[Any] | None:
    """Takes whatever NumPy can view, such as a PIL image, and a PyTorch tensor on any device."""
    if isinstance(value, np.ndarray):
        return value
    if hasattr(value, "detach") and hasattr(value, "cpu"):
        tensor = value.detach().cpu()
        return np.asarray(tensor.float() if "bfloat16" in str(tensor.dtype) else tensor)
    is_array = hasattr(type(value), "__array__") or hasattr(type(value), "__array_interface__")
    return np.asarray(value) if is_array else None


def storable(array: NDArray[Any]) -> NDArray[Any]:
    """Contiguous numbers of a type that JavaScript has a typed array for."""
    if array.dtype.kind == "f" and array.itemsize not in (4, 8):
        return np.ascontiguousarray(array, np.float32 if array.itemsize < 4 else np.float64)
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))
