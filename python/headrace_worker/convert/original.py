"""The input's column of the same name, whose type a returned column keeps while its values fit."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .basic import storable
from .to_numpy import is_list, is_number, is_tensor

#: As in `arrow-schema.ts`: the field's type gives way to that of any value in other batches.
_ONLY_NULLS = {b"headrace:only-nulls": b"true"}


class Column(NamedTuple):
    """A returned column, or a part of one. Its field has yet to get its name."""

    field: pa.Field
    array: pa.Array


def column_of(array: pa.Array, metadata: dict[bytes, bytes] | None = None) -> Column:
    return Column(pa.field("", array.type, metadata=metadata), array)


class Original(NamedTuple):
    """An input column, or a part of one."""

    field: pa.Field
    array: pa.Array

    def items(self) -> Original | None:
        return Original(self.field.type.value_field, self.array.values) if is_list(self.field.type) else None

    def member(self, name: str) -> Original | None:
        kind = self.field.type
        at = kind.get_field_index(name) if pa.types.is_struct(kind) and not is_tensor(self.field) else -1
        return None if at < 0 else Original(kind.field(at), self.array.field(at))

    def entries(self) -> tuple[Original, Original] | None:
        kind = self.field.type
        if not pa.types.is_map(kind):
            return None
        return Original(kind.key_field, self.array.keys), Original(kind.item_field, self.array.items)

    def nulls(self, count: int) -> Column:
        field = self.field.with_nullable(True)
        if not pa.types.is_null(field.type):
            field = field.with_metadata({**(field.metadata or {}), **_ONLY_NULLS})
        return Column(field, pa.nulls(count, field.type))


def child_field(name: str, child: Column, original: Original | None) -> pa.Field:
    """An item, member or map value stays `not null` while it holds no null."""
    is_required = original is not None and not original.field.nullable and child.array.null_count == 0
    return child.field.with_name(name).with_nullable(not is_required or pa.types.is_null(child.field.type))


def flat(array: NDArray[Any]) -> pa.Array:
    """Unlike `pa.array`, this does not import pandas."""
    array = storable(array).ravel()
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [None, pa.py_buffer(array)])


def widen_halves(array: NDArray[Any], original: Original | None) -> NDArray[Any]:
    """An array of float16 is stored as float32, unless the input has float16 in its place."""
    if array.dtype.type is not np.float16 or (original and "halffloat" in str(original.field.type)):
        return array
    return array.astype(np.float32)


def keep_type(array: pa.Array, original: Original | None) -> pa.Array:
    """Casts scalars to the input's type, if they are of its kind and none changes."""
    if original is None or array.type == original.field.type:
        return array
    kind = original.field.type
    plain = kind.value_type if pa.types.is_dictionary(kind) else kind
    if _is_alike(array.type, plain):
        with contextlib.suppress(pa.ArrowException):
            cast = _cast_exactly(array, plain)
            return cast.dictionary_encode() if pa.types.is_dictionary(kind) else cast
    return array


def _cast_exactly(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if array.type == kind:
        return array
    if pa.types.is_floating(kind):
        given = array.to_numpy(zero_copy_only=False)
        with np.errstate(over="ignore"):
            narrow = given.astype(f"f{kind.bit_width // 8}")
        if not np.array_equal(narrow, given, equal_nan=True):
            raise pa.ArrowInvalid("A float would be rounded.")
        return pa.array(narrow, mask=array.is_null().to_numpy(zero_copy_only=False))
    cast = array.cast(kind)
    # A safe cast still drops the time of day.
    if pa.types.is_date(kind) and not cast.cast(array.type).equals(array):
        raise pa.ArrowInvalid("A time of day would be dropped.")
    return cast


def _is_alike(given: pa.DataType, original: pa.DataType) -> bool:
    if pa.types.is_timestamp(given) and given.tz is not None:
        return bool(given.tz == getattr(original, "tz", None))
    # NumPy shows a date64 as a timestamp.
    return _family(given) == _family(original) or (given, original) == (pa.timestamp("ms"), pa.date64())


def _family(kind: pa.DataType) -> str:
    if is_number(kind):
        return "float" if pa.types.is_floating(kind) else "int"
    name = str(kind)
    families = ("string", "binary", "decimal", "timestamp", "time", "date", "duration")
    is_scalar = not (pa.types.is_nested(kind) or isinstance(kind, (pa.DictionaryType, pa.BaseExtensionType)))
    return next((each for each in families if each in name), name) if is_scalar else name
