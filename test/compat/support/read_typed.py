"""Prints the distinct schemas and the exact rows of each folder under a path."""

import json
import sys
from pathlib import Path

import pyarrow.ipc
import pyarrow.parquet


def describe(sink: Path) -> dict[str, list[str]]:
    tables = [pyarrow.parquet.ParquetFile(file).read() for file in sink.glob("*.parquet")]
    tables += [pyarrow.ipc.open_file(file).read_all() for file in sink.glob("*.arrow")]
    rows = [repr(row) for table in tables for row in table.to_pylist()]
    rows += [line for file in sink.glob("*.jsonl") for line in file.read_text().splitlines()]
    schemas = {"\n".join(f"{field.name}: {field.type}" for field in table.schema) for table in tables}
    return {"schemas": sorted(schemas), "rows": sorted(rows)}


print(json.dumps({sink.name: describe(sink) for sink in Path(sys.argv[1]).iterdir()}))
