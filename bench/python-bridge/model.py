"""Stand-ins for a model. Run as a script, this times one in a plain loop, with no engine."""

import sys
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

Batch = dict[str, NDArray[Any]]


class Model:
    """Reads every page of the batch, and takes `seconds` in all."""

    def __init__(self, seconds: float, device: str, output: str, shape: list[int]) -> None:
        self.made = np.ones(shape, np.uint8)
        self.seconds = seconds
        self.device = device
        self.output = output

    def __call__(self, batch: Batch) -> Batch:
        end = time.perf_counter() + self.seconds
        images = batch["image"]
        sums = images.reshape(len(images), -1)[:, ::1024].sum(axis=1)
        if self.device == "gpu":
            time.sleep(max(0, end - time.perf_counter()))
        # The worst case for the bridge: a model that never lets go of the interpreter.
        while time.perf_counter() < end:
            pass
        if self.output == "new images":
            return {"image": self.made}
        return {**batch, "label": sums} if self.output == "input and labels" else {"label": sums}


def add_one(row: dict[str, Any]) -> dict[str, Any]:
    return {**row, "next": row["id"] + 1}


def main(seconds: str, device: str, output: str, batches: str, *shape: str) -> None:
    model = Model(float(seconds), device, output, [int(size) for size in shape])
    batch = {"image": model.made.copy()}
    began = time.perf_counter()
    for _ in range(int(batches)):
        model(batch)
    print(time.perf_counter() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
