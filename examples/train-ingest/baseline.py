"""The same training, fed by PyTorch's DataLoader. Each trainer runs the encoder itself."""

import argparse
from collections.abc import Iterable, Iterator

import numpy as np
from encoder import Encode
from load import Load
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler
from trainer import RANKS, Batch, launch

BATCH_SIZE = 64


class Images:
    """A dataset whose items are whole batches, which spares the loader its collation."""

    def __init__(self) -> None:
        self.stage = Load()

    def __getitem__(self, ids: list[int]) -> object:
        return self.stage.load(np.array(ids), np.random.default_rng(np.random.randint(2**31)))


def loaded(rank: int, args: argparse.Namespace) -> Iterator[tuple[int, Iterable[Batch]]]:
    sampler = DistributedSampler(range(args.rows), RANKS, rank, seed=1, drop_last=True)
    batches = BatchSampler(sampler, BATCH_SIZE, drop_last=False)
    loader = DataLoader(
        Images(), None, sampler=batches, num_workers=args.workers, persistent_workers=args.workers > 0
    )
    encoder = Encode()
    for epoch in range(args.epochs):
        sampler.set_epoch(epoch)
        yield epoch, ({"features": encoder.encode(one["image"]), "label": one["label"]} for one in loader)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=60_000)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--workers", type=int, default=1, help="loader processes for each trainer")
    options = parser.parse_args()
    launch(lambda rank: loaded(rank, options))
