"""Prints the rows of each folder under a path, as a reader that knows nothing of Headrace finds them."""

import gzip
import json
import sys
from pathlib import Path

import pyarrow.csv
import pyarrow.ipc
import pyarrow.parquet


def rows_of(file: Path) -> list[dict[str, object]]:
    if ".jsonl" in file.suffixes:
        data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        return [json.loads(line) for line in data.splitlines()]
    if ".csv" in file.suffixes:
        return pyarrow.csv.read_csv(file).to_pylist()
    if file.suffix == ".parquet":
        return pyarrow.parquet.ParquetFile(file).read().to_pylist()
    if file.suffix == ".arrow":
        return pyarrow.ipc.open_file(file).read_all().to_pylist()
    return [{"id": int(file.stem), "text": file.read_text()}]


def rows_under(sink: Path) -> list[dict[str, object]]:
    rows = []
    for file in sink.rglob("*"):
        parts = file.relative_to(sink).parts
        if file.is_file() and not any(part.startswith(("_", ".")) for part in parts):
            hive = {key: int(value) for key, value in (part.split("=") for part in parts[:-1])}
            rows += [{**row, **hive} for row in rows_of(file)]
    return sorted(rows, key=lambda row: (row["id"], row.get("copy"), row.get("from")))


print(json.dumps({sink.name: rows_under(sink) for sink in Path(sys.argv[1]).iterdir()}))
