"""Reads what an engine wrote, and compares it with what another did."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

# For vectors: the mean distance to the other engine's row, over the distance between different rows.
# Decoders differ by a level or two in a pixel. Rows that were swapped would score about 1.
TOLERANCE = 0.1


@dataclass(frozen=True)
class Output:
    rows: list[dict[str, Any]]
    written_at: float


def key_of(row: dict[str, Any]) -> tuple[Any, ...]:
    return (Path(row["path"]).name, int(row.get("frame", 0))) if "path" in row else (int(row["id"]),)


def read_output(folder: Path) -> Output:
    rows = [row for file in folder.glob("*.parquet") for row in pq.read_table(file).to_pylist()]
    return Output(sorted(rows, key=key_of), max(file.stat().st_ctime for file in folder.iterdir()))


def difference(ours: Output, theirs: Output) -> float:
    """Infinite unless both have the same keys, once each, and any plain numbers are equal."""
    keys = list(map(key_of, ours.rows))
    if keys != list(map(key_of, theirs.rows)) or len(set(keys)) < len(keys):
        return np.inf
    if "value" not in ours.rows[0]:
        return 0
    left, right = (np.array([row["value"] for row in output.rows]) for output in (ours, theirs))
    if left.ndim == 1:
        return 0 if np.array_equal(left, right) else np.inf
    spread = np.linalg.norm(left - np.roll(left, len(left) // 3 + 1, axis=0), axis=1).mean()
    return float(np.linalg.norm(left - right, axis=1).mean() / spread)


def busy_percent(output: Output) -> float:
    """The share of the time from the first call's start to the last one's end that was spent in calls."""
    calls = sorted({(row["start"], row["end"]) for row in output.rows})
    return float(100 * sum(end - start for start, end in calls) / (calls[-1][1] - calls[0][0]))
