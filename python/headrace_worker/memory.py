"""This side of the memory shared with the bridge. runtime/python-bridge/shared-memory.ts is the other."""

from __future__ import annotations

import ctypes
import mmap
import os
import weakref
from collections import deque

import numpy as np
from numpy.typing import NDArray

from .convert.values import LARGE_BYTES, Attachments, Part

MFD_CLOEXEC = 1
SLOT_BYTES = 1 << 29
MIN_SHARED_BYTES = 1 << 15

#: Where a piece of a payload lies in the memory, and its size.
Extent = tuple[int, int]


class SharedMemory:
    def __init__(self, name: str) -> None:
        """The memory has no name in any folder, so no kill can leave it behind."""
        # Conda's builds of Python lack `os.memfd_create`.
        self._fd: int = ctypes.CDLL(None).memfd_create(name.encode(), MFD_CLOEXEC)
        if self._fd < 0:
            raise OSError("memfd_create failed")
        self.path = f"/proc/{os.getpid()}/fd/{self._fd}"
        #: Slots that we may write.
        self.free: list[int] = []
        self._maps: dict[int, memoryview] = {}
        self._released: deque[int] = deque()

    def borrow(self, slot: int, size: int) -> NDArray[np.uint8]:
        if len(self._maps.get(slot, b"")) < size:
            self._maps[slot] = memoryview(mmap.mmap(self._fd, size, offset=slot * SLOT_BYTES))
        payload = np.frombuffer(self._maps[slot], np.uint8, size)
        # Every view of the payload keeps it alive, so what the user keeps is never written over.
        weakref.finalize(payload, self._released.append, slot)
        return payload

    def take_released(self) -> list[int]:
        return [self._released.popleft() for _ in range(len(self._released))]

    def write(self, payload: Attachments) -> tuple[int, list[Extent]] | None:
        """Gives the slot used and the payload's pieces, or nothing if it had better go through the socket."""
        if not self.free or not MIN_SHARED_BYTES <= payload.size <= SLOT_BYTES:
            return None
        slot = min(self.free)  # Its pages are the likeliest to be there already.
        parts = payload.parts = gather(payload.parts)
        homes = [self._detach(parts, index) for index in range(len(parts))]
        position = slot * SLOT_BYTES
        extents = []
        for part, home in zip(parts, homes):
            # An input that is returned as it came need not be copied, if the user can no longer change it.
            if home is not None and home // SLOT_BYTES in self._released:
                extents.append((home, len(part)))
                continue
            if not self._copy(part, position):
                return None
            extents.append((position, len(part)))
            position += len(part)
        self.free.remove(slot)
        return slot, extents

    def _detach(self, parts: list[Part], index: int) -> int | None:
        """If a part lies in a slot, gives its position and swaps it for a view that holds no slot."""
        size = len(parts[index])
        if size < LARGE_BYTES:
            return None
        for slot, mapped in self._maps.copy().items():
            start = _address(parts[index]) - _address(mapped)
            if 0 <= start <= len(mapped) - size:
                parts[index] = mapped[start : start + size]
                return slot * SLOT_BYTES + start
        return None

    def _copy(self, part: Part, position: int) -> bool:
        try:
            return os.pwrite(self._fd, part, position) == len(part)
        except OSError:
            return False


def _address(data: Part) -> int:
    return np.frombuffer(data, np.uint8).ctypes.data


def gather(parts: list[Part]) -> list[Part]:
    """Joins each run of small parts, to save system calls."""
    gathered: list[Part] = []
    small: list[Part] = []
    for part in parts:
        if len(part) < MIN_SHARED_BYTES:
            small.append(part)
        else:
            gathered += [b"".join(small), part]
            small = []
    return [part for part in [*gathered, b"".join(small)] if part]
