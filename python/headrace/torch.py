"""A job's `serve` stage as a PyTorch dataset."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from .consumer import Consumer

NO_WORKERS = (
    "A ServedDataset is one rank's connection, and prefetches on a thread of its own. "
    "Use DataLoader(dataset, batch_size=None, num_workers=0), or iterate over the dataset itself."
)


class ServedDataset(Consumer, IterableDataset):  # type: ignore[misc]
    """A `Consumer` whose batches are dicts of tensors. Columns that are not numbers become lists.

    `rank` defaults to the process's rank in `torch.distributed`, if that is set up.
    """

    def __init__(
        self,
        endpoint: str | os.PathLike[str],
        *,
        token: str | None = None,
        rank: int | None = None,
        prefetch: int = 2,
        timeout_seconds: float = 300,
    ) -> None:
        if rank is None and torch.distributed.is_available() and torch.distributed.is_initialized():
            rank = torch.distributed.get_rank()
        super().__init__(endpoint, token=token, rank=rank, prefetch=prefetch, timeout_seconds=timeout_seconds)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if get_worker_info() is not None:
            raise RuntimeError(NO_WORKERS)
        return ({name: _to_torch(column) for name, column in batch.items()} for batch in super().__iter__())

    def __getstate__(self) -> NoReturn:
        raise TypeError(NO_WORKERS)


def _to_torch(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _to_torch(member) for key, member in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(map(_to_torch, value))
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind in "biuf":
        return torch.from_numpy(value)
    if value.dtype.kind in "Mm":
        # `tolist` gives a bare count for nanoseconds, and for years that Python lacks.
        return [exact if isinstance(plain, int) else plain for exact, plain in zip(value, value.tolist())]
    return _to_torch(value.tolist())
