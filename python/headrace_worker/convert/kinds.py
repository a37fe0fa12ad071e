"""What each kind of stage is given, and what it may return."""

from __future__ import annotations

from collections.abc import AsyncIterable, Iterable, Iterator, Mapping
from typing import Any, Protocol

from ..errors import StageError
from .basic import fields_of
from .values import Attachments, row_to_plain


class Kind(Protocol):
    def read(self, sent: Any) -> Any:
        """Turns what the bridge sent into the `given` of the other methods."""

    def to_user(self, given: Any) -> Any: ...

    def is_stream(self, result: Any) -> bool:
        """Whether the result is a series of outputs, to be pulled."""

    def from_user(self, output: Any, given: Any, attachments: Attachments) -> Any: ...


class Map:
    def read(self, sent: Any) -> Any:
        return sent

    def to_user(self, given: Any) -> Any:
        return given

    def is_stream(self, result: Any) -> bool:
        return False

    def from_user(self, output: Any, given: Any, attachments: Attachments) -> Any:
        row = output if type(output) is dict else fields_of(output)
        if row is None:
            fix = (
                "Use flatMap to give several rows."
                if isinstance(output, (list, Iterator))
                else "Return a dict."
            )
            raise StageError(f"The function gave {type(output).__name__} where a row should be. {fix}")
        return row_to_plain(row, attachments)


class Filter(Map):
    def from_user(self, output: Any, given: Any, attachments: Attachments) -> Any:
        return bool(output)


class FlatMap(Map):
    def is_stream(self, result: Any) -> bool:
        if isinstance(result, (Mapping, str, bytes)) or not isinstance(result, (Iterable, AsyncIterable)):
            raise StageError(
                f"flatMap returned {type(result).__name__}. Return a list of dicts, or yield them."
            )
        return True


def kind_of(name: str, batch_format: str) -> Kind:
    if name != "mapBatches":
        return {"map": Map(), "filter": Filter(), "flatMap": FlatMap()}[name]
    # Row functions start sooner without pyarrow.
    from .batches import MapBatches

    return MapBatches(batch_format)
