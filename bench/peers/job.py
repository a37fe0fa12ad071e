"""What the harness tells a peer or a loop: one JSON argument."""

import json
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


@dataclass(frozen=True)
class Job:
    workload: str
    rows: int
    input: str
    output: str
    model: str
    tokenizer: str
    settings: dict[str, Any]

    @staticmethod
    def given() -> "Job":
        return Job(**json.loads(sys.argv[1]))


def write_batches(batches: list[dict[str, Any]], path: str) -> None:
    columns = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    pq.write_table(pa.table({name: to_arrow(values) for name, values in columns.items()}), path)


def to_arrow(values: Any) -> Any:
    return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]) if values.ndim > 1 else values
