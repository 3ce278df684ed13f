"""Ctrl-C and SIGTERM, put off until the run can be saved."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_ECHO_SECONDS = 1.0  # launchers such as uv pass on a signal that the whole group got already


class Interruption:
    """Either signal raises KeyboardInterrupt; inside `deferred`, the first only sets `asked`."""

    def __init__(self) -> None:
        self.asked = False
        self._deferring = 0
        self._when = 0.0

    @contextmanager
    def listening(self) -> Iterator["Interruption"]:
        if threading.current_thread() is not threading.main_thread():
            yield self
            return
        before = [signal.signal(number, self._handle) for number in _SIGNALS]
        try:
            yield self
        finally:
            for number, handler in zip(_SIGNALS, before, strict=True):
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self._deferring += 1
        try:
            yield
        finally:
            self._deferring -= 1

    def _handle(self, number: int, frame: Any) -> None:
        first, now = not self.asked, time.monotonic()
        if first:
            self.asked, self._when = True, now
        if (first and not self._deferring) or now - self._when > _ECHO_SECONDS:
            raise KeyboardInterrupt
