"""Writes files whose layout is hard on a reader's memory. Usage: shapes.py FOLDER MEGABYTES [NAME...]"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.feather as pf
import pyarrow.parquet as pq

folder, size, chosen = Path(sys.argv[1]), int(sys.argv[2]) * 10**6, sys.argv[3:]
random = np.random.default_rng(1)


def blobs(length: int, fill: Callable[[int], bytes] = random.bytes) -> Any:
    rows = size // length
    offsets = pa.py_buffer(np.arange(rows + 1, dtype="int32") * length)
    return pa.Array.from_buffers(pa.binary(), rows, [None, offsets, pa.py_buffer(fill(rows * length))])


def lists(values: Any, length: int) -> Any:
    return pa.ListArray.from_arrays(np.arange(len(values) // length + 1, dtype="int32") * length, values)


def images() -> Any:
    data = blobs(100_000)
    paths = pa.array([f"{row}.jpg" for row in range(len(data))])
    return pa.table(
        {"image": pa.StructArray.from_arrays([data, paths], ["bytes", "path"]), "id": np.arange(len(data))}
    )


def maps() -> Any:
    values = blobs(1000)
    keys = pa.array(["a", "b", "c", "d"]).take(np.arange(len(values)) % 4)
    return pa.table(
        {"map": pa.MapArray.from_arrays(np.arange(0, len(values) + 1, 4, dtype="int32"), keys, values)}
    )


def vectors() -> Any:
    return pa.table({"vector": lists(pa.array(random.random(size // 4, dtype="float32")), 768)})


def repeats() -> Any:
    return pa.table({"text": pa.array(["x" * 100_000, "y"]).take(np.arange(2 * size // 100_000) % 2)})


def wide() -> Any:
    return pa.table({f"c{column}": random.random(size // 800) for column in range(100)})


def prose() -> Any:
    words = pa.array([random.bytes(1 + word % 4).hex() for word in range(5000)])
    rows = size // 300
    tokens = words.take((random.random(rows * 30) ** 2 * 5000).astype("int32"))
    text = pc.binary_join(lists(tokens, 30), " ")
    ids = np.arange(rows)
    tags = lists(tokens.slice(0, rows * 3), 3)
    return pa.table(
        {"id": ids, "score": random.random(rows), "label": words.take(ids % 20), "text": text, "tags": tags}
    )


ONE_GROUP = {"row_group_size": 2**26}
SHAPES: dict[str, tuple[Callable[[], Any], dict[str, Any]]] = {
    "images.parquet": (images, ONE_GROUP),
    "images-small-pages.parquet": (images, ONE_GROUP | {"write_batch_size": 8, "data_page_version": "2.0"}),
    "vectors.parquet": (vectors, ONE_GROUP),
    "maps.parquet": (maps, ONE_GROUP | {"compression": "zstd"}),
    "zeros.parquet": (
        lambda: pa.table({"mask": lists(pa.array(np.zeros(size // 4, "int32")), 10_000)}),
        ONE_GROUP,
    ),
    "dictionary.parquet": (repeats, ONE_GROUP | {"write_statistics": False}),
    "wide.parquet": (wide, ONE_GROUP),
    "prose.parquet": (prose, {}),
    "prose-small-groups.parquet": (prose, {"row_group_size": 10_000}),
    "prose-no-sizes.parquet": (prose, {"row_group_size": 10_000, "write_statistics": False}),
    "images.arrow": (images, {"compression": "uncompressed"}),
    "zeros.arrow": (lambda: pa.table({"mask": blobs(100_000, bytes)}), {"compression": "zstd"}),
}

for name in chosen or SHAPES:
    make, options = SHAPES[name]
    (pq.write_table if name.endswith("parquet") else pf.write_feather)(make(), folder / name, **options)
    print(name)
