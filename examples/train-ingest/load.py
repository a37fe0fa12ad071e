"""The CPU stage: looks up Fashion-MNIST's training images by number, and augments them."""

import gzip
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FOLDER = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
SIDE = 28
MAX_SHIFT = 2


def read_idx(name: str, header_bytes: int) -> NDArray[np.uint8]:
    return np.frombuffer(gzip.decompress((FOLDER / name).read_bytes()), np.uint8, offset=header_bytes)


def augment(image: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
    top, left = random.integers(2 * MAX_SHIFT + 1, size=2)
    shifted = np.pad(image, MAX_SHIFT)[top : top + SIDE, left : left + SIDE]
    return shifted[:, ::-1] if random.random() < 0.5 else shifted


class Load:
    def __init__(self) -> None:
        self.images = read_idx("train-images-idx3-ubyte.gz", 16).reshape(-1, SIDE, SIDE)
        self.labels = read_idx("train-labels-idx1-ubyte.gz", 8).astype(np.int64)

    def __call__(self, batch: dict[str, NDArray[Any]], ctx: Any) -> dict[str, NDArray[Any]]:
        # ctx.random() gives other numbers in each epoch, and the same ones in a replay.
        return self.load(batch["id"], np.random.default_rng(int(ctx.random() * 2**53)))

    def load(self, ids: NDArray[Any], random: np.random.Generator) -> dict[str, NDArray[Any]]:
        images = np.stack([augment(image, random) for image in self.images[ids]])
        return {"image": images, "label": self.labels[ids]}
