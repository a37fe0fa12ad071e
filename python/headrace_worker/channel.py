"""Frames to and from the bridge: JSON on a socket, with large payloads in shared memory."""

from __future__ import annotations

import json
import os
import socket
import struct
import threading
from typing import Any

import numpy as np

from .convert.values import Attachments, reviver
from .memory import SharedMemory, gather

Message = dict[str, Any]

PREFIX = struct.Struct("<IiQ")  # bytes of JSON, slot, bytes of payload
INLINE = -1


class Channel:
    """One thread receives; any thread may send."""

    def __init__(self, fd: int) -> None:
        os.set_inheritable(fd, False)
        self._socket = socket.socket(fileno=fd)
        self._socket.setblocking(True)
        self._stream = self._socket.makefile("rb")
        self._memory: SharedMemory | None = None
        self._lock = threading.RLock()
        self._messages: list[Message] = []
        self._payload = Attachments()

    def offer_memory(self, name: str) -> str | None:
        """Gives the path of new shared memory, where the system has that."""
        try:
            self._memory = SharedMemory(name)
        except (AttributeError, OSError):
            return None
        return self._memory.path

    def receive(self) -> list[Message]:
        """Raises `EOFError` once the bridge is gone."""
        json_bytes, slot, size = PREFIX.unpack(self._read(PREFIX.size))
        text = self._read(json_bytes)
        if self._memory is None or slot == INLINE:
            payload = np.frombuffer(self._read(size), np.uint8)
        else:
            payload = self._memory.borrow(slot, size)
        frame = json.loads(text, object_hook=reviver(payload) if b'"$"' in text else None)
        if self._memory is not None:
            self._memory.free.extend(frame["free"])
        messages: list[Message] = frame["messages"]
        return messages

    def post(self, message: Message, attachments: Attachments | None = None) -> None:
        """Holds a message for the next frame. A large one goes now, before the user can change its arrays."""
        with self._lock:
            if attachments is not None:
                message["at"] = self._payload.take(attachments)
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
            slot, extents = (self._memory and self._memory.write(payload)) or (INLINE, [])
            free = self._memory.take_released() if self._memory else []
            frame = {"free": free, "extents": extents, "messages": messages}
            text = json.dumps(frame, separators=(",", ":"), check_circular=False).encode()
            head = PREFIX.pack(len(text), slot, payload.size) + text
            for part in gather([head, *payload.parts]) if slot == INLINE else [head]:
                self._socket.sendall(part)

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        if size and self._stream.readinto(data) != size:
            raise EOFError
        return data
