"""The columns that a function returns, as Arrow arrays."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .to_numpy import EXTENSION_NAME, RAGGED_TENSOR, is_list, is_number
from .values import as_ndarray, storable

#: An array, and the metadata that its field needs.
Column = tuple[Any, "dict[bytes, bytes] | None"]

_RAGGED_METADATA = {EXTENSION_NAME: RAGGED_TENSOR.encode(), b"ARROW:extension:metadata": b"{}"}


def column_to_arrow(values: Any, original: pa.ChunkedArray | None) -> Column:
    """`original` is the input's column of the same name. Its type is kept where NumPy lacks it."""
    if isinstance(values, (pa.Array, pa.ChunkedArray)):
        return values, None
    array = as_ndarray(values)
    if array is None:
        if isinstance(values, (str, bytes)) or not isinstance(values, Sequence):
            raise TypeError(
                f"it is a {type(values).__name__}. Give an array or a list, with a value for each row"
            )
        return _from_items(list(values), original)
    if array.ndim == 0:
        raise TypeError("it is a single value. Give an array or a list, with a value for each row")
    if array.dtype.kind in "iuf" and not np.ma.is_masked(array):
        return (_numbers(array, original) if array.ndim == 1 else _fixed_tensors(array)), None
    if array.ndim == 1 and array.dtype.kind in "bMm":
        return keep_type(pa.array(array), original), None
    return _from_items(array.tolist(), original)


def _flat(array: NDArray[Any]) -> pa.Array:
    """Unlike `pa.array`, this does not import pandas."""
    array = storable(array).ravel()
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [None, pa.py_buffer(array)])


def _numbers(array: NDArray[Any], original: pa.ChunkedArray | None) -> pa.Array:
    if original is None or original.null_count == 0 or array.dtype.kind != "f":
        return keep_type(_flat(array), original) if array.dtype == np.float16 else _flat(array)
    # The column's nulls came as NaN, and made its integers floats.
    if pa.types.is_floating(original.type) and np.array_equal(array, original.to_numpy(), equal_nan=True):
        return original
    numbers = pa.array(array, from_pandas=True)
    with contextlib.suppress(pa.ArrowInvalid):
        return numbers.cast(original.type) if pa.types.is_integer(original.type) else numbers
    return numbers


def _fixed_tensors(array: NDArray[Any]) -> pa.Array:
    values, shape = _flat(array), array.shape[1:]
    storage = pa.Array.from_buffers(
        pa.list_(values.type, math.prod(shape)), len(array), [None], children=[values]
    )
    return pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(values.type, shape), storage)


def _from_items(items: list[Any], original: pa.ChunkedArray | None) -> Column:
    first = next((item for item in items if item is not None), None)
    if first is None:
        return pa.nulls(len(items)), None
    if (texts := _texts(items)) is not None:
        return keep_type(texts, original), None
    if not isinstance(first, np.generic) and as_ndarray(first) is not None:
        arrays = [None if item is None else as_ndarray(item) for item in items]
        if all(item is None or _is_numeric(array) for item, array in zip(items, arrays)):
            if original is not None and is_list(original.type) and np.ndim(first) == 1:
                return keep_type(_vectors(arrays), original), None
            return _tensors(arrays)
        items = [item if array is None else array.tolist() for item, array in zip(items, arrays)]
    try:
        return keep_type(pa.array(items), original), None
    except (pa.ArrowException, OverflowError):
        if original is None:
            raise
    # Arrow infers neither maps nor integers above 2^63.
    return pa.array(items, original.type), None


def _texts(items: list[Any]) -> pa.Array | None:
    """Strings or bytes without `pa.array`, whose import of pandas would double a small stage's start."""
    kinds = set(map(type, items))
    if kinds not in ({str}, {bytes}) or "pandas" in sys.modules:
        return None
    parts = items if bytes in kinds else [item.encode() for item in items]
    offsets = np.cumsum([0, *map(len, parts)])
    if offsets[-1] >= 2**31:
        return None
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(b"".join(parts))]
    return pa.Array.from_buffers(pa.binary() if bytes in kinds else pa.string(), len(parts), buffers)


def _is_numeric(array: NDArray[Any] | None) -> bool:
    return array is not None and array.ndim > 0 and array.dtype.kind in "iuf"


def _vectors(arrays: list[NDArray[Any] | None]) -> pa.Array:
    offsets = np.cumsum([0, *(0 if array is None else array.size for array in arrays)])
    values = np.concatenate([array.ravel() for array in arrays if array is not None])
    return pa.ListArray.from_arrays(_flat(offsets).cast(pa.int32()), _flat(values), mask=_missing(arrays))


def _missing(arrays: list[NDArray[Any] | None]) -> pa.Array | None:
    missing = [array is None for array in arrays]
    return pa.array(missing) if any(missing) else None


def _tensors(arrays: list[NDArray[Any] | None]) -> Column:
    present = [array for array in arrays if array is not None]
    first = present[0]
    if all(array.shape == first.shape for array in present):
        stacked = _fixed_tensors(
            np.stack([np.zeros_like(first) if array is None else array for array in arrays])
        )
        if len(present) == len(arrays):
            return stacked, None
        return stacked.take(
            pa.array([None if array is None else row for row, array in enumerate(arrays)])
        ), None
    if any(array.ndim != first.ndim for array in present):
        raise TypeError("its arrays differ in their number of dimensions. Give them all the same number")
    sizes = np.array([(0,) * first.ndim if array is None else array.shape for array in arrays], np.int32)
    shapes = pa.FixedSizeListArray.from_arrays(_flat(sizes), first.ndim)
    ragged = pa.StructArray.from_arrays([_vectors(arrays), shapes], ["data", "shape"], mask=_missing(arrays))
    return ragged, _RAGGED_METADATA


def keep_type(array: pa.Array, original: pa.ChunkedArray | None) -> pa.Array:
    """Casts to the input column's type, if the values are of its kind and none changes."""
    if original is None or array.type == original.type or not _is_alike(array.type, original.type):
        return array
    with contextlib.suppress(pa.ArrowException):
        if pa.types.is_dictionary(original.type):
            return array.cast(original.type.value_type).dictionary_encode()
        cast = array.cast(original.type)
        # A safe cast still rounds floats.
        if "float" not in str(original.type) or cast.cast(array.type).equals(array):
            return cast
    return array


def _is_alike(given: pa.DataType, original: pa.DataType) -> bool:
    if pa.types.is_null(given):
        return True
    if pa.types.is_dictionary(original):
        return _is_alike(given, original.value_type)
    if is_list(given) and is_list(original):
        return _is_alike(given.value_type, original.value_type)
    if pa.types.is_struct(given) and pa.types.is_struct(original):
        names_agree = [field.name for field in given] == [field.name for field in original]
        return names_agree and all(_is_alike(ours.type, theirs.type) for ours, theirs in zip(given, original))
    if pa.types.is_timestamp(given) and given.tz is not None:
        return bool(given.tz == getattr(original, "tz", None))
    return _family(given) == _family(original)


def _family(kind: pa.DataType) -> str:
    if is_number(kind):
        return "float" if pa.types.is_floating(kind) else "int"
    name = str(kind)
    families = ("string", "binary", "decimal", "timestamp", "time", "date", "duration")
    return name if pa.types.is_nested(kind) else next((each for each in families if each in name), name)
