"""Batches on their way to and from a `mapBatches` function."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from headrace_worker.convert.batches import MapBatches
from headrace_worker.convert.values import Attachments
from headrace_worker.errors import StageError

COLUMNS = [
    pa.array([1, None, -3], pa.int8()),
    pa.array([2**63 + 1, None, 0], pa.uint64()),
    pa.array([0.5, None, 2], pa.float32()),
    pa.array([True, None, False]),
    pa.array(["a", None, "é"]),
    pa.array(["a", "b", "a"]).dictionary_encode(),
    pa.array([b"\0", None, b""]),
    pa.array([Decimal("1.50"), None, Decimal("-2.25")], pa.decimal128(9, 2)),
    pa.array([dt.date(2020, 2, 29), None, dt.date(1, 1, 1)]),
    pa.array([1, None, 10**18 + 1], pa.timestamp("ns")),
    pa.array([1, None, 86_399 * 10**9], pa.time64("ns")),
    pa.array([[1, 2], None, []], pa.list_(pa.int16())),
    pa.array([{"x": 1, "y": "a"}, None, {"x": None, "y": "b"}]),
    pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int32())),
    pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(12, dtype=np.uint8).reshape(3, 2, 2)),
]


def call(function, table, batch_format="numpy"):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    kind, attachments = MapBatches(batch_format), Attachments()
    given = kind.read(np.frombuffer(bytearray(sink.getvalue()), np.uint8))
    kind.from_user(function(kind.to_user(given)), given, attachments)
    return pa.ipc.open_stream(b"".join(attachments.parts)).read_all()


@pytest.mark.parametrize("batch_format", ["numpy", "pandas", "arrow"])
@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: str(column.type))
def test_a_column_that_is_returned_keeps_its_type_and_values(column, batch_format):
    result = call(lambda batch: batch, pa.table({"a": column}), batch_format)["a"].chunk(0)
    assert result.type == column.type
    assert result.equals(column)


def test_nan_and_null_stay_apart():
    result = call(lambda batch: batch, pa.table({"a": [float("nan"), None, 1.0]}))
    assert repr(result["a"].to_pylist()) == "[nan, None, 1.0]"


def test_numbers_are_writable_views_of_the_batch():
    def double(batch):
        assert not batch["a"].flags.owndata
        batch["a"] *= 2
        return batch

    assert call(double, pa.table({"a": [1, 2]})).to_pydict() == {"a": [2, 4]}


@pytest.mark.parametrize(("values", "kind"), [([1, 2], pa.int8()), ([1, 300], pa.int64())])
def test_a_list_takes_the_type_of_the_input_only_while_it_fits(values, kind):
    result = call(lambda _: {"a": values}, pa.table({"a": pa.array([0, 0], pa.int8())}))["a"]
    assert (result.type, result.to_pylist()) == (kind, values)


def test_arrays_of_different_shapes_come_back_to_the_next_function():
    images = [np.ones((1, 2), np.uint8), np.zeros((3, 1), np.uint8)]
    table = call(lambda _: {"image": images}, pa.table({"id": [0, 1]}))
    result = call(lambda batch: {"pixels": [image.tolist() for image in batch["image"]]}, table)
    assert result["pixels"].to_pylist() == [image.tolist() for image in images]


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (None, "gave NoneType where a batch should be"),
        ({"a": [1], "b": [1, 2]}, '"a" has 1, "b" has 2'),
        ({"a": 1}, "Give an array or a list"),
        ({1: [1], "1": [1]}, 'Two columns are named "1"'),
        ({"a": [[1], {"x": 1}]}, "values of the types dict and list"),
        ({"a": [np.array([2**60 + 1]), np.array([0.5])]}, "would round"),
    ],
)
def test_a_result_that_is_no_batch_is_explained(output, message):
    with pytest.raises(StageError, match=message):
        call(lambda _: output, pa.table({"id": [0]}))
