from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeVar

import numpy as np
import pyarrow as pa
from headrace_worker.convert.to_numpy import batch_to_numpy, batch_to_pandas, one_chunk, stack_fixed_lists
from numpy.typing import NDArray

from .connection import ServerConnection
from .discovery import DiscoveryClient
from .errors import JobError

# The job may end before its `bye` arrives.
GOODBYE_SECONDS = 10
BATCH_FORMATS = ("numpy", "pandas", "arrow")

T = TypeVar("T")


class Consumer:
    """Takes one rank's batches from a job's `serve` stage. Each iteration is one epoch.

    `endpoint` is the URL in the job's `status.serve.endpoint`, or the path of a local run's `serve.json`.
    A URL needs `token`, which defaults to `HEADRACE_SERVE_TOKEN`. `rank` defaults to `RANK`, which torchrun
    sets, or else to 0. `prefetch` batches are fetched ahead, and the job may be out of reach for
    `timeout_seconds`.

    Leaving a `with` block stops the consumer. If an exception ends the block it is only closed, so that a
    restarted process can take its place.
    """

    def __init__(
        self,
        endpoint: str | os.PathLike[str],
        *,
        token: str | None = None,
        rank: int | None = None,
        batch_format: Literal["numpy", "pandas", "arrow"] = "numpy",
        prefetch: int = 2,
        timeout_seconds: float = 300,
    ) -> None:
        self.rank = int(os.environ.get("RANK", "0")) if rank is None else rank
        for name, value in (("rank", self.rank), ("prefetch", prefetch)):
            if type(value) is not int or value < 0:
                raise ValueError(f"A consumer's {name} is a whole number from 0, not {value!r}.")
        if batch_format not in BATCH_FORMATS:
            raise ValueError(f"batch_format is one of {', '.join(BATCH_FORMATS)}, not {batch_format!r}.")
        self.leftover_rows = 0
        """Rows that no consumer got in the epoch that ended last."""
        self.wait_seconds = 0.0
        """Time spent waiting for batches."""
        self._batch_format = batch_format
        self._connection = ServerConnection(
            DiscoveryClient(os.fspath(endpoint), token), self.rank, prefetch, timeout_seconds
        )
        self._is_stopped = False

    @property
    def epoch(self) -> int:
        """The epoch, from 0, of the next batch. After a restart it is known once connected."""
        return self._connection.place["epoch"] if self._connection.place else 0

    @property
    def finished(self) -> bool:
        """Whether it has had every epoch, or has stopped."""
        return self._is_stopped or self.epoch >= self._connection.epochs

    def __iter__(self) -> Iterator[Any]:
        """The rest of the present epoch. Asking for a batch marks the one before as finished."""
        while True:
            self._connection.ack()
            started_at = time.perf_counter()
            taken = self._until(lambda: self.finished or self._connection.take())
            self.wait_seconds += time.perf_counter() - started_at
            if not isinstance(taken, tuple):
                return
            message, body = taken
            if message["kind"] == "epochEnd":
                break
            yield self._convert(body)
        self.leftover_rows = message["leftoverRows"]
        self._connection.ack()
        if self.finished:
            self._leave()

    def epochs(self) -> Iterator[int]:
        """The number of each epoch that is left. Iterate over the consumer once for each."""
        self._until(lambda: self.finished or self._connection.place)
        while not self.finished:
            yield self.epoch

    def stop(self) -> None:
        """Tells the job that this rank wants no more rows. It succeeds once all have stopped or finished."""
        if self.finished or self._connection.ended:
            return
        self._is_stopped = True
        self._connection.stop()
        self._until(lambda: self._connection.place or self._connection.ended)
        self._leave()

    def close(self) -> None:
        """Disconnects. The job waits for a consumer of this rank to come back."""
        self._connection.end(JobError("ConsumerClosed", "The consumer has been closed."))

    def __enter__(self: T) -> T:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.stop()
        self.close()

    def _convert(self, body: NDArray[np.uint8]) -> Any:
        table = pa.ipc.open_stream(pa.py_buffer(body)).read_all()
        if self._batch_format == "arrow":
            return table
        if self._batch_format == "pandas":
            return batch_to_pandas(table, body)
        stacked = {name: stack_fixed_lists(one_chunk(table[name]), body) for name in table.column_names}
        rest = table.select([name for name, column in stacked.items() if column is None])
        return {**stacked, **batch_to_numpy(rest, body)}

    def _leave(self) -> None:
        with self._connection.changed:
            self._connection.changed.wait_for(lambda: self._connection.ended, GOODBYE_SECONDS)
        self.close()

    def _until(self, probe: Callable[[], T]) -> T:
        self._connection.start()
        with self._connection.changed:
            while not (result := probe()):
                if self._connection.ended:
                    raise self._connection.ended
                self._connection.changed.wait()
            return result
