# The recordings hold this file's hash, so it is never edited.
import datetime as dt
import os
import time
from decimal import Decimal
from typing import Any

import numpy as np

Row = dict[str, Any]


def visit(tag: str, number: int, hold_at: int) -> None:
    with open("calls.log", "a") as file:
        file.write(f"{tag} {number}\n")
    if "RECORDING" not in os.environ:
        return
    if number == 40:
        time.sleep(15)  # Lets the rows so far reach the sinks, in tasks that end.
    if number == hold_at:
        with open("held.log", "a") as file:
            file.write(f"{tag} {number}\n")
        time.sleep(1000)


def make(row: Row, hold_at: int) -> Row:
    number = int(row["id"])
    visit("make", number, hold_at)
    values = {
        "day": dt.date(2024, 1, 1) + dt.timedelta(days=number),
        "naive": dt.datetime(2024, 1, 1, 12, number),
        "fine": dt.datetime(2024, 1, 1, 12, number, 0, 123456),
        "numpy_day": np.datetime64("2024-01-01") + number,
        "price": Decimal(number) / 8,
        "half": np.array([number, 0.1], np.float16),
    }
    lists = {f"{name}_list": [value] for name, value in values.items()}
    return {"id": number, **values, **lists, "struct": values, "map": {1: values}}


def use(row: Row) -> Row:
    """Is fused with `make`, and relies on the classes that its values arrive in."""
    noon = dt.datetime(2024, 1, 1, 12, tzinfo=dt.timezone.utc)
    late = row["naive"] > noon and row["day"] > noon
    return {**row, "late": late, "label": "$" + row["price"], "large": row["half"] * 10_000}


class Hold:
    def __init__(self, hold_at: int) -> None:
        self.hold_at = hold_at

    def __call__(self, row: Row) -> Row:
        visit("hold", row["id"], self.hold_at)
        return row


def make_batch(batch: Row) -> Row:
    ids = [int(number) for number in batch["id"]]
    halves = np.array([[number, 0.1] for number in ids], np.float16)
    return {
        "id": ids,
        "day": [dt.date(2024, 1, 1) for _ in ids],
        "naive": [dt.datetime(2024, 1, 1, 12, number) for number in ids],
        "price": [Decimal("1.25") for _ in ids],
        "mixed": [Decimal("0.1") if number % 2 else number for number in ids],
        "half": halves,
        "halves": list(halves),
        "scalar": halves[:, 0],
        "struct": [{"half": half} for half in halves],
        "stored": np.array(ids, "datetime64[s]"),
    }


def replace(row: Row, hold_at: int) -> Row:
    """Gives a column of the input a value of a neighbouring type."""
    visit("replace", row["id"], hold_at)
    return {**row, "stored": row["stored"].replace(tzinfo=dt.timezone.utc)}
