"""Two data-parallel trainers of a small head, whatever feeds them."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import torch
from encoder import FEATURES
from torch import distributed, nn

RANKS = 2

Batch = dict[str, torch.Tensor]
# Gives a rank its epochs, each with its number.
Feed = Callable[[int], Iterator[tuple[int, Iterable[Batch]]]]


def launch(feed: Feed) -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        meeting = (Path(folder) / "ranks").as_uri()
        torch.multiprocessing.start_processes(train, (meeting, feed), RANKS, start_method="fork")


def train(rank: int, meeting: str, feed: Feed) -> None:
    distributed.init_process_group("gloo", init_method=meeting, rank=rank, world_size=RANKS)
    torch.manual_seed(0)
    head = nn.Sequential(nn.BatchNorm1d(FEATURES), nn.Linear(FEATURES, 256), nn.ReLU(), nn.Linear(256, 10))
    # Every backward pass waits for the other rank, so both need the same number of batches.
    model = nn.parallel.DistributedDataParallel(head)
    optimizer = torch.optim.Adam(model.parameters())
    for epoch, batches in feed(rank):
        losses = []
        busy = 0.0
        started_at = time.perf_counter()
        for batch in batches:
            step_at = time.perf_counter()
            loss = nn.functional.cross_entropy(model(batch["features"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            busy += time.perf_counter() - step_at
        report(rank, epoch, losses, busy, time.perf_counter() - started_at)
    distributed.destroy_process_group()


def report(rank: int, epoch: int, losses: list[float], busy: float, seconds: float) -> None:
    line = {
        "rank": rank,
        "epoch": epoch,
        "batches": len(losses),
        "loss": round(sum(losses) / max(1, len(losses)), 3),
        "seconds": round(seconds, 2),
        "waitShare": round(1 - busy / seconds, 3),
    }
    # One write, so that the ranks' lines do not mix.
    print(json.dumps(line) + "\n", end="", flush=True)
