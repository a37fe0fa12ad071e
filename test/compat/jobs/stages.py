# The recordings hold this file's hash, so it is never edited.
import os
import time


class Negate:
    def __init__(self, hold_at: int, bad: list[int]) -> None:
        self.hold_at = hold_at
        self.bad = bad

    def __call__(self, row: dict[str, int]) -> dict[str, int]:
        note("calls.log", row["id"])
        if "RECORDING" in os.environ and row["id"] == self.hold_at:
            note("held.log", row["id"])
            time.sleep(1000)
        if row["id"] in self.bad:
            raise ValueError("a bad row")
        return {**row, "negated": -row["id"]}


def note(name: str, number: int) -> None:
    with open(name, "a") as file:
        file.write(f"python {int(number)}\n")
