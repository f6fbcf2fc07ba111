"""Holds Ctrl-C and SIGTERM back while a change is half made."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from typing import Iterator

_HELD = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Delays Ctrl-C and SIGTERM until the block has ended, and then calls their own handlers.

    Blocking a signal would not do: the system would deliver it to one of TensorFlow's threads.
    """
    arrived: dict[int, None] = {}
    # Only the main thread can set handlers, and only it is interrupted by one.
    on_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in _HELD if on_main}
    with contextlib.ExitStack() as stack:
        stack.callback(_deliver, arrived)
        for number, handler in handlers.items():
            if handler is not None:  # None was set outside Python, and could not be put back
                stack.callback(signal.signal, number, handler)
                signal.signal(number, lambda caught, _: arrived.setdefault(caught))
        yield


def _deliver(numbers: dict[int, None]) -> None:
    with contextlib.ExitStack() as stack:  # the first may raise, and the second must still arrive
        for number in numbers:
            stack.callback(_raise_signal, number)


def _raise_signal(number: int) -> None:
    handler = signal.getsignal(number)
    if callable(handler):
        handler(number, None)
    elif handler == signal.SIG_DFL:
        os.kill(os.getpid(), number)
