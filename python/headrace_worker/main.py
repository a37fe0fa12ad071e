"""The life of the process: set up the stage, serve its calls, close it."""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import faulthandler
import json
import os
import signal
import sys
import threading
import traceback

from .calls import Call, CallQueue
from .channel import Channel, Message
from .context import Context, Requests
from .convert.kinds import kind_of
from .errors import StageError, describe, reason_of
from .loading import bind, find_export
from .runner import Runner

CHANNEL_FD = 3
PR_SET_PDEATHSIG = 1
SETUP_CALL = 0


class Worker:
    #: Set before `ready` is sent, and so before any message that needs it.
    _runner: Runner

    def __init__(self, channel: Channel, start: Message) -> None:
        self._channel = channel
        self._start = start
        self._args = json.loads(start["args"])
        self._requests = Requests(channel)
        self._queue = CallQueue()
        self._closing = threading.Event()

    def run(self) -> None:
        threading.Thread(target=self._receive, name="headrace-receive", daemon=True).start()
        try:
            self._set_up()
            self._runner.run(self._closing)
        except BaseException as error:
            message = describe(error, self._start["codeDir"])
            failure = {"reason": reason_of(error, "SetupFailed"), "message": message}
            self._channel.send({"op": "failed", "failure": failure})
        else:
            self._channel.send({"op": "closed"})

    def _set_up(self) -> None:
        start = self._start
        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        kind = kind_of(start["kind"], start["batchFormat"])
        os.chdir(start["codeDir"])
        export = find_export(start["codeDir"], start["module"], start["export"])
        function = bind(export, self._args, self._context(SETUP_CALL, start["seed"]))
        if function.is_generator and start["kind"] in ("map", "filter"):
            raise StageError(f"A generator cannot be a {start['kind']} stage. Use flatMap.")
        self._runner = Runner(function, kind, self._queue, self._channel, start, loop)
        self._channel.send(
            {
                "op": "ready",
                "memory": self._channel.offer_memory(start["memoryName"]),
                "isAsync": function.is_async,
                "isGenerator": function.is_generator,
                "wantsContext": function.wants_context,
            }
        )

    def _context(self, call: int, seed: float) -> Context:
        return Context(self._requests, call, self._args, seed)

    def _receive(self) -> None:
        try:
            while True:
                self._dispatch(self._channel.receive())
                self._queue.wake()
        except (EOFError, ConnectionError):
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    def _dispatch(self, messages: list[Message]) -> None:
        last_call = next((message for message in reversed(messages) if message["op"] == "call"), None)
        for message in messages:
            op = message["op"]
            if op == "call":
                context = self._context(message["id"], message["seed"]) if "seed" in message else None
                stepwise = message.get("stepwise", False)
                call = Call(message["id"], message["input"], context, stepwise, message is last_call)
                self._queue.add(call)
            elif op == "pull":
                self._queue.pull(message["id"], message["have"])
            elif op == "cancel":
                self._queue.cancel(message["id"])
            elif op == "settings":
                self._runner.configure(message)
            elif op == "answer":
                self._requests.answer(message)
            else:
                self._closing.set()


def _die_with_parent() -> None:
    """The receiving thread sees the socket close, but cannot act while native code holds the interpreter."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def _bind_forks() -> None:
    """Makes the processes of a `multiprocessing` pool or a DataLoader die with this one."""
    main_thread = threading.get_ident()
    # The signal comes when the forking *thread* ends, so it suits only the main one. A child keeps its id.
    os.register_at_fork(
        after_in_child=lambda: _die_with_parent() if threading.get_ident() == main_thread else None
    )


def main() -> None:
    _die_with_parent()
    _bind_forks()
    # Ctrl-C reaches the whole process group, and the worker decides what follows.
    signal.signal(signal.SIGINT, lambda *_: None)
    faulthandler.enable(all_threads=False)
    # Python puts the folder of start.py on the path, where its entries would shadow installed modules.
    our_folder = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != our_folder]
    channel = Channel(CHANNEL_FD)
    with contextlib.suppress(EOFError, ConnectionError):
        (start,) = channel.receive()
        Worker(channel, start).run()
