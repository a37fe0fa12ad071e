"""Arrow columns as ndarrays: views of the batch's own memory wherever the layouts agree."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .values import MAX_EXACT_INT

EXTENSION_NAME = b"ARROW:extension:name"
RAGGED_TENSOR = "arrow.variable_shape_tensor"


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, (pa.ListType, pa.LargeListType, pa.FixedSizeListType)) and not pa.types.is_map(
        kind
    )


def is_tensor(field: pa.Field) -> bool:
    # A pyarrow that does not know an extension leaves its name in the metadata.
    name = (
        getattr(field.type, "extension_name", None)
        or (field.metadata or {}).get(EXTENSION_NAME, b"").decode()
    )
    return name == RAGGED_TENSOR or isinstance(field.type, pa.FixedShapeTensorType)


def objects(items: Iterable[Any], count: int) -> NDArray[np.object_]:
    """`np.array` would stack items of equal shape."""
    return np.fromiter(items, object, count)


def column_to_numpy(field: pa.Field, column: pa.ChunkedArray, memory: NDArray[np.uint8]) -> NDArray[Any]:
    """`memory` holds the Arrow stream that `column` was read from."""
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind = array.type
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if isinstance(kind, pa.FixedShapeTensorType):
        return _fixed_tensors(array, kind.shape, memory)
    if is_tensor(field):
        return _ragged_tensors(array, memory)
    if pa.types.is_dictionary(kind):
        array = array.dictionary_decode()
    if is_number(array.type):
        return _numbers(array, memory)
    if is_list(array.type) and is_number(array.type.value_type) and array.flatten().null_count == 0:
        return objects(_vectors(array, memory), len(array))
    # `to_numpy` would import pandas, which strings and bytes do not need.
    if pa.types.is_nested(array.type) or array.type in (pa.null(), pa.string(), pa.binary()):
        return objects(array.to_pylist(), len(array))
    plain: NDArray[Any] = array.to_numpy(zero_copy_only=False, writable=True)
    return plain


def _numbers(array: pa.Array, memory: NDArray[np.uint8]) -> NDArray[Any]:
    if array.null_count == 0:
        return _view(array, memory)
    floats: NDArray[Any] = array.to_numpy(zero_copy_only=False, writable=True)
    is_inexact = pa.types.is_integer(array.type) and (np.abs(floats) > MAX_EXACT_INT).any()
    return objects(array.to_pylist(), len(array)) if is_inexact else floats


def _view(array: pa.Array, memory: NDArray[np.uint8]) -> NDArray[Any]:
    """pyarrow's own views are read-only. The memory belongs to this call alone, so ours need not be."""
    family = (
        "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
    )
    dtype = np.dtype(f"{family}{array.type.bit_width // 8}")
    if len(array) == 0:
        return np.empty(0, dtype)
    data = array.buffers()[1]
    start = data.address - memory.ctypes.data
    if 0 <= start < len(memory):
        return np.frombuffer(memory, dtype, len(array), start + array.offset * dtype.itemsize)
    return np.frombuffer(data, dtype, len(array), array.offset * dtype.itemsize).copy()


def _fixed_tensors(array: pa.Array, shape: list[int], memory: NDArray[np.uint8]) -> NDArray[Any]:
    size = math.prod(shape)
    values = array.values.slice(array.offset * size, len(array) * size)
    flat = _view(values, memory) if is_number(values.type) else values.to_numpy(zero_copy_only=False)
    stacked = flat.reshape(len(array), *shape)
    if array.null_count == 0:
        return stacked
    return objects((row if valid else None for row, valid in zip(stacked, _validity(array))), len(array))


def _ragged_tensors(array: pa.Array, memory: NDArray[np.uint8]) -> NDArray[np.object_]:
    rows = zip(_vectors(array.field("data"), memory), array.field("shape").to_pylist(), _validity(array))
    return objects((flat.reshape(shape) if valid else None for flat, shape, valid in rows), len(array))


def _vectors(array: pa.Array, memory: NDArray[np.uint8]) -> list[Any]:
    values = _view(array.values, memory)
    if pa.types.is_fixed_size_list(array.type):
        offsets = [(array.offset + row) * array.type.list_size for row in range(len(array) + 1)]
    else:
        offsets = array.offsets.to_pylist()
    bounds = zip(offsets, offsets[1:], _validity(array))
    return [values[start:end] if valid else None for start, end, valid in bounds]


def _validity(array: pa.Array) -> list[bool]:
    return array.is_valid().to_pylist() if array.null_count else [True] * len(array)
