"""Frames to and from the bridge: JSON on a socket, with large payloads in shared memory."""

from __future__ import annotations

import json
import mmap
import os
import socket
import struct
import threading
import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .values import Attachments, Part, reviver

Message = dict[str, Any]

PREFIX = struct.Struct("<IiQ")  # bytes of JSON, slot, bytes of payload
INLINE = -1
SLOT_BYTES = 1 << 29
MIN_SHARED_BYTES = 1 << 15


class Channel:
    """One thread receives; any thread may send."""

    def __init__(self, fd: int) -> None:
        os.set_inheritable(fd, False)
        self._socket = socket.socket(fileno=fd)
        self._socket.setblocking(True)
        self._stream = self._socket.makefile("rb")
        self._memory: int | None = None
        self._maps: dict[int, mmap.mmap] = {}
        self._free: list[int] = []
        self._released: deque[int] = deque()
        self._lock = threading.RLock()
        self._messages: list[Message] = []
        self._payload = Attachments()

    def offer_memory(self, name: str) -> str | None:
        """Makes memory with no name in any folder, so no kill can leave it behind. Gives its path."""
        try:
            self._memory = os.memfd_create(name)
        except (AttributeError, OSError):
            return None
        return f"/proc/{os.getpid()}/fd/{self._memory}"

    def receive(self) -> list[Message]:
        """Raises `EOFError` once the bridge is gone."""
        json_bytes, slot, size = PREFIX.unpack(self._read(PREFIX.size))
        text = self._read(json_bytes)
        payload = np.frombuffer(self._read(size), np.uint8) if slot == INLINE else self._borrow(slot, size)
        frame = json.loads(text, object_hook=reviver(payload))
        self._free.extend(frame["free"])
        messages: list[Message] = frame["messages"]
        return messages

    def post(self, message: Message, attachments: Attachments | None = None) -> None:
        """Holds a message for the next frame. A large one goes now, before the user can change its arrays."""
        with self._lock:
            if attachments is not None:
                message["at"] = self._payload.extend(attachments)
            self._messages.append(message)
            if self._payload.is_large():
                self.flush()

    def send(self, message: Message) -> None:
        self.post(message)
        self.flush()

    def flush(self) -> None:
        with self._lock:
            if not self._messages:
                return
            messages, payload = self._messages, self._payload
            self._messages, self._payload = [], Attachments()
            free = [self._released.popleft() for _ in range(len(self._released))]
            text = json.dumps({"free": free, "messages": messages}, separators=(",", ":")).encode()
            slot = self._share(payload)
            head = PREFIX.pack(len(text), slot, payload.size) + text
            for part in _gather([head, *payload.parts] if slot == INLINE else [head]):
                self._socket.sendall(part)

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        if size and self._stream.readinto(data) != size:
            raise EOFError
        return data

    def _borrow(self, slot: int, size: int) -> NDArray[np.uint8]:
        assert self._memory is not None
        if len(self._maps.get(slot, b"")) < size:
            self._maps[slot] = mmap.mmap(self._memory, size, offset=slot * SLOT_BYTES)
        payload = np.frombuffer(self._maps[slot], np.uint8, size)
        # Every view of the payload keeps it alive, so what the user keeps is never written over.
        weakref.finalize(payload, self._released.append, slot)
        return payload

    def _share(self, payload: Attachments) -> int:
        if self._memory is None or not self._free or not MIN_SHARED_BYTES <= payload.size <= SLOT_BYTES:
            return INLINE
        slot = min(self._free)  # Its pages are the likeliest to be there already.
        position = slot * SLOT_BYTES
        try:
            for part in _gather(payload.parts):
                if os.pwrite(self._memory, part, position) != len(part):
                    return INLINE
                position += len(part)
        except OSError:
            return INLINE
        self._free.remove(slot)
        return slot


def _gather(parts: list[Part]) -> list[Part]:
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
