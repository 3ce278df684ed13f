"""The two kinds of Ray actor: thin shells round a plain Actor and a plain ActorLearner."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from distributed_td.errors import InputError, RunError
from distributed_td.limits import memory_limit


class Failure(NamedTuple):
    """An error as an answer, which keeps it apart from the death of a process."""

    error: Exception


# Task events would grow Ray's control server without bound. Restarts are ours to make, since
# Ray's would repeat calls and bring a learner back empty.
@ray.remote(num_cpus=0, enable_task_events=False, concurrency_groups={"pulse": 1})
class Host:
    """Holds one object and calls its methods in order. Answers `pulse` even while it is busy."""

    def make(self, factory: Callable[..., Any], parcel: Any, *arguments: Any) -> Any:
        def build() -> None:
            cast = parcel.open()
            self.gigabytes = cast.settings.memory_limit
            with memory_limit(self.gigabytes):
                self.held = factory(cast, parcel, *arguments)

        return _answer(build) or (ray.util.get_node_ip_address(), os.getpid())

    def call(self, method: str, *arguments: Any) -> Any:
        with memory_limit(self.gigabytes):
            return _answer(getattr(self.held, method), *arguments)

    @ray.method(concurrency_group="pulse")
    def pulse(self) -> None:
        pass


def start_host(node: str, cpus: float = 0) -> Any:
    """A host on that node, or on another if it has gone."""
    place = NodeAffinitySchedulingStrategy(node, soft=True, _spill_on_unavailable=cpus > 0)
    return Host.options(scheduling_strategy=place, num_cpus=cpus).remote()  # type: ignore[attr-defined]


def unwrap(answer: Any) -> Any:
    if isinstance(answer, Failure):
        raise answer.error
    return answer


def cause_of(error: BaseException) -> str:
    """Ray's account of a death, without its advice."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    detail = lines[-1].rpartition("Worker exit detail: ")[2] if lines else type(error).__name__
    return detail.partition(" There are some potential")[0].partition(" Some common causes")[0]


def _answer(function: Callable[..., Any], *arguments: Any) -> Any:
    from distributed_td.envs.sources import describe

    try:
        return function(*arguments)
    except (InputError, RunError) as error:
        return Failure(type(error)(str(error)))
    except Exception as error:
        return Failure(RunError(f"A worker process failed: {describe(error)}"))


class Watchdog:
    """Counts how long a host has kept us waiting, and how long it has not answered at all.

    It counts in small steps, so a time in which this process itself stood still is not held
    against the host.
    """

    _STEP = 1.0

    def __init__(self, host: Any) -> None:
        self.host = host
        self.waiting = self.silent = 0.0
        self._pulse: Any = None

    def answered(self) -> None:
        self.waiting = self.silent = 0.0
        self._pulse = None

    def waited(self, seconds: float) -> None:
        step = min(seconds, self._STEP)
        self.waiting += step
        if self.waiting < self._STEP:
            return
        if self._pulse is None:
            self._pulse, self.silent = self.host.pulse.remote(), 0.0
        elif not ray.wait([self._pulse], timeout=0)[0]:
            self.silent += step
        elif int(self.waiting) > int(self.waiting - step):
            self._pulse, self.silent = None, 0.0
