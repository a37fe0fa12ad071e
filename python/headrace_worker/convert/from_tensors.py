"""Arrays of numbers, as Arrow's lists and tensors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..errors import UnstorableError
from .original import Column, Original, column_of, flat, widen_halves
from .to_numpy import EXTENSION_NAME, RAGGED_TENSOR, is_tensor

_RAGGED_METADATA = {EXTENSION_NAME: RAGGED_TENSOR.encode(), b"ARROW:extension:metadata": b"{}"}


def stacked_tensors(array: NDArray[Any]) -> pa.Array:
    values, shape = flat(array), array.shape[1:]
    storage = pa.Array.from_buffers(
        pa.list_(values.type, math.prod(shape)), len(array), [None], children=[values]
    )
    return pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(values.type, shape), storage)


def offsets_of(lengths: list[int]) -> pa.Array:
    return flat(np.cumsum([0, *lengths])).cast(pa.int32())


def of_one_type(arrays: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """NumPy would round a large integer to join it with floats."""
    dtypes = {array.dtype for array in arrays}
    if len(dtypes) == 1:
        return arrays
    dtype = np.result_type(*dtypes)
    joined = [array.astype(dtype, copy=False) for array in arrays]
    for array, wide in zip(arrays, joined):
        if array.dtype.kind != "f" and array.itemsize == 8 and array.tolist() != wide.tolist():
            raise UnstorableError(
                f"arrays of {array.dtype} that {dtype} would round. Give them all one dtype."
            )
    return joined


def from_tensors(arrays: list[NDArray[Any]], original: Original | None) -> Column:
    arrays = [widen_halves(array, original) for array in of_one_type(arrays)]
    shapes = {array.shape for array in arrays}
    ragged = _ragged_storage(original)
    # Tensors that were made anew in one shape, as by a resize, are ragged no longer.
    if len(shapes) == 1 and not (ragged is not None and all(_lies_in(array, ragged) for array in arrays)):
        return column_of(stacked_tensors(np.stack(arrays)))
    if len(set(map(len, shapes))) > 1:
        raise TypeError("its arrays differ in their number of dimensions. Give them all the same number")
    values = flat(np.concatenate([array.ravel() for array in arrays]))
    data = pa.ListArray.from_arrays(offsets_of([array.size for array in arrays]), values)
    sizes = flat(np.array([array.shape for array in arrays], np.int32))
    storage = pa.StructArray.from_arrays(
        [data, pa.FixedSizeListArray.from_arrays(sizes, arrays[0].ndim)], ["data", "shape"]
    )
    if original is None or ragged is None or storage.type != ragged.type or not _fit(shapes, ragged):
        return column_of(storage, _RAGGED_METADATA)
    kind = original.field.type
    typed = pa.ExtensionArray.from_storage(kind, storage) if kind != storage.type else storage
    return Column(original.field.with_nullable(True), typed)


def _ragged_storage(original: Original | None) -> pa.Array | None:
    if original is None or not is_tensor(original.field):
        return None
    storage = getattr(original.array, "storage", original.array)
    return storage if pa.types.is_struct(storage.type) else None


def _lies_in(array: NDArray[Any], ragged: pa.Array) -> bool:
    memory = ragged.field("data").values.buffers()[1]
    return array.size == 0 or (memory is not None and 0 <= array.ctypes.data - memory.address < memory.size)


def _fit(shapes: set[tuple[int, ...]], ragged: pa.Array) -> bool:
    """pyarrow does not show which axes a ragged type fixes, so any that the input's rows agree on counts."""
    given = [set(axis) for axis in zip(*ragged.drop_null().field("shape").drop_null().to_pylist())]
    return bool(given) and all(len(old) > 1 or old == set(new) for old, new in zip(given, zip(*shapes)))
