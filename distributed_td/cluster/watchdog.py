"""Telling a host that is slow from one that is frozen or cut off, and why one died.

A host that keeps us waiting is sent pulses. One that does not answer them either may only be in a
simulator that holds the GIL, so its node is asked what state the process is in.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from distributed_td.cluster.processes import Whereabouts, this_node
from distributed_td.cluster.shipping import STANDARD_LIBRARY

_STEP = 1.0
_FROZEN_SECONDS, _CUT_OFF_SECONDS = 2.0, 10.0
_LOG_BYTES = 2**14


def _is_stopped(pid: int) -> bool:
    with suppress(psutil.Error):
        return bool(psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    return False


_ask_if_stopped = ray.remote(num_cpus=0, max_retries=0, enable_task_events=False)(_is_stopped)


class Watchdog:
    """Counts in small steps, so a time in which this process itself stood still is not held
    against the host. Make it before any other call to the host.

    Attributes:
        waiting: Seconds since the host last answered a call.
        silent: Seconds for which it has not answered a pulse.
    """

    _pulse: Any  # the calls that are yet to be answered: by the host, and by its node
    _question: Any

    def __init__(self, host: Any) -> None:
        self.host = host
        self._locating: Any = host.locate.remote()
        self._where: Whereabouts | None = None
        self.answered()

    @property
    def where(self) -> Whereabouts | None:
        """None until the host has a process."""
        if self._where is None and _is_done(self._locating):
            with suppress(RayError):
                self._where = ray.get(self._locating)
        return self._where

    @property
    def frozen(self) -> bool:
        return self._stopped and self.silent >= _FROZEN_SECONDS

    @property
    def cut_off(self) -> bool:
        return self._unreachable >= _CUT_OFF_SECONDS

    def answered(self) -> None:
        self.waiting = 0.0
        self._heard()

    def waited(self, seconds: float) -> None:
        step = min(seconds, _STEP)
        self.waiting += step
        if self.waiting < _STEP or (where := self.where) is None:
            return
        new_second = int(self.waiting) > int(self.waiting - step)
        if self._pulse is None:
            self._pulse = self.host.pulse.remote()
        elif not _is_done(self._pulse):
            self.silent += step
            if self.silent >= _STEP:
                self._inspect(where, step, new_second)
        elif new_second:
            self._heard()

    def cause_of_death(self, error: BaseException) -> str:
        """The process's last words, if its log is on this node, and otherwise Ray's account."""
        account = str(error)
        if "low on memory" in account or type(error).__name__ == "OutOfMemoryError":
            return "Its node ran out of memory."
        if re.search(r"node (has died|was terminated)", account):
            return "Its node was lost."
        if (where := self.where) is None:
            return f"Ray says: {account.strip().rpartition(chr(10))[2].strip()}"
        if words := _last_words(Path(where.log)):
            return f"Its last output was: {words}"
        return "It exited or was killed without raising an error, as by os._exit or a signal."

    def _heard(self) -> None:
        self.silent = self._unreachable = 0.0
        self._stopped = False
        self._pulse = self._question = None

    def _inspect(self, where: Whereabouts, step: float, again: bool) -> None:
        if where.node == this_node():
            self._stopped = _is_stopped(where.pid)
        elif self._question is None:
            place = NodeAffinitySchedulingStrategy(where.node, soft=False)
            self._question = _ask_if_stopped.options(scheduling_strategy=place).remote(where.pid)
        elif not _is_done(self._question):
            self._unreachable += step
        elif again:
            with suppress(RayError):
                self._stopped = ray.get(self._question)
            self._question, self._unreachable = None, 0.0


def _is_done(call: Any) -> bool:
    return bool(ray.wait([call], timeout=0)[0])


def _last_words(log: Path) -> str:
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _LOG_BYTES))
            text = file.read().decode(errors="replace")
    except OSError:
        return ""
    if crash := re.search(r"Fatal Python error: (.+)", text):
        frames = re.findall(r'File "(.+)", (line \d+)', text[crash.end() :])
        theirs = [frame for frame in frames if not frame[0].startswith(STANDARD_LIBRARY)]
        return crash[1] + (f" ({Path(theirs[0][0]).name}, {theirs[0][1]})" if theirs else "")
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith(":")]
    return lines[-1].strip()[:300] if lines else ""
