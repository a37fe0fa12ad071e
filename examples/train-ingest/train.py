"""Trains on what job.yaml serves. The one argument is its endpoint, by default that of a local run."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from headrace.torch import ServedDataset
from trainer import Batch, launch

LOCAL_RUN = Path(__file__).parent / ".headrace/train-ingest/serve.json"


def served(rank: int) -> Iterator[tuple[int, Iterable[Batch]]]:
    dataset = ServedDataset(sys.argv[1] if len(sys.argv) > 1 else LOCAL_RUN, rank=rank, prefetch=8)
    for epoch in dataset.epochs():
        yield epoch, dataset


if __name__ == "__main__":
    launch(served)
