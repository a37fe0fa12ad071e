"""`mapBatches`: an Arrow stream in, the user's batch format, and an Arrow stream out."""

from __future__ import annotations

import importlib
import sys
from collections.abc import AsyncIterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .errors import StageError
from .to_arrow import Column, column_to_arrow, keep_type
from .to_numpy import column_to_numpy, is_number, is_tensor, objects
from .values import Attachments


class Batch(NamedTuple):
    table: pa.Table
    memory: NDArray[np.uint8]

    def column(self, name: str) -> pa.ChunkedArray | None:
        index = self.table.schema.get_field_index(name)
        return None if index < 0 else self.table.column(index)


class MapBatches:
    def __init__(self, batch_format: str) -> None:
        self._format = batch_format
        if batch_format == "pandas":
            importlib.import_module("pandas")  # If it is missing, say so at the start.

    def read(self, sent: Any) -> Batch:
        return Batch(pa.ipc.open_stream(pa.py_buffer(sent)).read_all(), sent)

    def to_user(self, given: Batch) -> Any:
        if self._format == "arrow":
            return given.table
        columns = zip(given.table.schema, given.table.columns)
        if self._format == "numpy":
            return {field.name: column_to_numpy(field, column, given.memory) for field, column in columns}
        series = {field.name: _column_to_pandas(field, column, given.memory) for field, column in columns}
        return sys.modules["pandas"].DataFrame(series, copy=False)

    def is_stream(self, result: Any) -> bool:
        return isinstance(result, (Iterator, AsyncIterable, list, tuple))

    def from_user(self, output: Any, given: Batch, attachments: Attachments) -> Any:
        table = _to_table(output, given)
        at = attachments.align()
        with pa.ipc.new_stream(_Sink(attachments), table.schema) as writer:
            writer.write_table(table)
        return {"$": "bytes", "at": at, "size": attachments.size - at}


class _Sink:
    """A file to pyarrow, which hands it each large buffer without a copy."""

    closed = False

    def __init__(self, attachments: Attachments) -> None:
        self.write = attachments.write


def _column_to_pandas(field: pa.Field, column: pa.ChunkedArray, memory: NDArray[np.uint8]) -> Any:
    if not (is_tensor(field) or pa.types.is_nested(field.type) or is_number(field.type)):
        return column.to_pandas()
    values = column_to_numpy(field, column, memory)
    return values if values.ndim == 1 else objects(values, len(values))


def _to_table(output: Any, given: Batch) -> pa.Table:
    if isinstance(output, pa.Table):
        return output
    if isinstance(output, pa.RecordBatch):
        return pa.Table.from_batches([output])
    is_frame = "pandas" in sys.modules and isinstance(output, sys.modules["pandas"].DataFrame)
    if is_frame or isinstance(output, Mapping):
        return _assemble({str(name): _column(str(name), values, given) for name, values in output.items()})
    if hasattr(output, "__arrow_c_stream__"):
        return pa.table(output)
    raise StageError(
        f"The function gave {type(output).__name__} where a batch should be. "
        "Return a dict of columns, a pandas DataFrame or a pyarrow Table."
    )


def _column(name: str, values: Any, given: Batch) -> Column:
    original = given.column(name)
    try:
        if "pandas" in sys.modules and isinstance(values, sys.modules["pandas"].Series):
            return _from_series(values, original)
        return column_to_arrow(values, original)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise StageError(f'Column "{name}" cannot be stored: {error}.') from None


def _from_series(series: Any, original: pa.ChunkedArray | None) -> Column:
    if series.dtype == object:
        return column_to_arrow(series.where(series.notna(), None).tolist(), original)
    if isinstance(series.dtype, np.dtype) and original is not None:
        return column_to_arrow(series.to_numpy(), original)
    array = pa.Array.from_pandas(series)
    return keep_type(array.cast(pa.string()) if array.type == pa.large_string() else array, original), None


def _assemble(columns: dict[str, Column]) -> pa.Table:
    lengths = {name: len(array) for name, (array, _) in columns.items()}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f'"{name}" has {length}' for name, length in lengths.items())
        raise StageError(f"The columns of a batch must have the same number of rows, but {listed}.")
    fields = [pa.field(name, array.type, metadata=metadata) for name, (array, metadata) in columns.items()]
    return pa.Table.from_arrays([array for array, _ in columns.values()], schema=pa.schema(fields))
