"""The pool whose actors are Ray actors. It lives in the learner's process."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import ray
from ray.exceptions import RayError

from distributed_td.cluster.placement import Placement
from distributed_td.cluster.processes import Watchdog, cause_of, start_host, unwrap
from distributed_td.cluster.shipping import Parcel
from distributed_td.learning.actor import Actor, Chunk, Order, Role
from distributed_td.learning.warming import warm_up
from distributed_td.runners.pool import Cast, Event, Lost, Ready

# An actor is given up when its process has not answered for the first time, or one step has taken
# the second. Both stretch to _SLACK times the slowest answer so far.
_SILENT_SECONDS, _STUCK_SECONDS, _SLACK = 8.0, 60.0, 10.0
_START_SECONDS = 300.0
_PATROL_SECONDS = 0.25
_SHARED_FROM = 100_000  # bytes; Ray sends smaller values inside each call


@dataclass
class Worker:
    host: Any
    node: str
    watchdog: Watchdog
    calls: deque[Any] = field(default_factory=deque)
    ready: bool = False
    proven: bool = False  # it has delivered a chunk


class _Remote:
    """An actor, for orders whose policy may come by reference."""

    def __init__(self, cast: Cast, parcel: Parcel, role: Role) -> None:
        warm_up(cast.problem, cast.settings)
        self.actor: Actor = cast.make(role)
        self.close = self.actor.close

    def collect(self, order: Order, marks: np.ndarray | None) -> Chunk:
        return self.actor.collect(order._replace(marks=marks))


class RayPool:
    concurrent = True

    def __init__(self, cast: Cast, parcel: Parcel) -> None:
        self.settings, self.parcel = cast.settings, parcel
        self.workers: dict[int, Worker] = {}
        self.placement = Placement()
        self._shared: tuple[int, Any] = (-1, None)
        self._slowest = 0.0
        self._patrolled = time.monotonic()

    def start(self, role: Role) -> None:
        node = self.placement.best(self._taken())
        host = start_host(node, self.settings.cpus_per_actor)
        worker = self.workers[role.id] = Worker(host, node, Watchdog(host))
        worker.calls.append(host.make.remote(_Remote, self.parcel, role))

    def stop(self, actor: int) -> None:
        worker = self.workers.pop(actor)
        if worker.ready and not worker.calls:
            ray.wait([worker.host.call.remote("close")], timeout=1)
        ray.kill(worker.host)

    def send(self, actor: int, order: Order) -> None:
        marks = order.marks
        if marks is not None and marks.nbytes >= _SHARED_FROM:
            if self._shared[0] != order.version:
                self._shared = order.version, ray.put(marks)
            marks = self._shared[1]
        worker = self.workers[actor]
        worker.calls.append(worker.host.call.remote("collect", order._replace(marks=None), marks))

    def receive(self, seconds: float) -> list[Event]:
        oldest = {worker.calls[0]: actor for actor, worker in self.workers.items() if worker.calls}
        done: list[Any] = []
        if oldest:
            done, rest = ray.wait(list(oldest), timeout=seconds)
            if done and rest:
                done += ray.wait(rest, num_returns=len(rest), timeout=0)[0]
        return [self._take(oldest[call]) for call in done] + self._patrol()

    def state(self) -> dict[str, Any]:
        return {}

    def _take(self, actor: int) -> Event:
        worker = self.workers[actor]
        try:
            answer = unwrap(ray.get(worker.calls[0], timeout=_SILENT_SECONDS))
        except RayError as error:
            return self._drop(actor, f"its process died: {cause_of(error)}")
        worker.calls.popleft()
        if worker.ready:
            self._slowest, worker.proven = max(self._slowest, worker.watchdog.waiting), True
        else:
            answer, worker.ready = Ready(*answer), True
        worker.watchdog.answered()
        return actor, answer

    def _patrol(self) -> list[Event]:
        """Give up on actors that hang, and move one if the nodes are unevenly loaded."""
        now = time.monotonic()
        if now - self._patrolled < _PATROL_SECONDS:
            return []
        passed, self._patrolled, events = now - self._patrolled, now, []
        for actor, worker in list(self.workers.items()):
            if worker.calls:
                worker.watchdog.waited(passed)
                if cause := self._complaint(worker):
                    events.append(self._drop(actor, cause))
        settled = self.workers and all(worker.proven for worker in self.workers.values())
        if settled and (node := self.placement.crowded(self._taken())):
            mover = max(actor for actor, worker in self.workers.items() if worker.node == node)
            events.append(self._drop(mover, None))
        return events

    def _complaint(self, worker: Worker) -> str | None:
        watchdog, limit = worker.watchdog, self.settings.hang_seconds
        stuck = limit or max(_STUCK_SECONDS, _SLACK * self._slowest)
        # A simulator that holds the GIL cannot answer either, so silence is judged strictly only
        # once this actor has shown how long its steps take.
        silent = max(_SILENT_SECONDS, _SLACK * self._slowest) if worker.proven else _STUCK_SECONDS
        if watchdog.silent > (max(silent, limit) if limit else silent):
            self.placement.shun(worker.node)
            return f"its process did not answer for {watchdog.silent:.0f} s."
        if not worker.ready:
            late = watchdog.waiting > max(_START_SECONDS, stuck)
            return f"making the environment took over {watchdog.waiting:.0f} s." if late else None
        if watchdog.waiting > stuck:
            if not worker.proven:  # perhaps every step is this slow: give the next one longer
                self._slowest = max(self._slowest, 4 * watchdog.waiting / _SLACK)
            return f"one step took over {stuck:.0f} s. If that is normal, raise --hang-seconds."
        return None

    def _drop(self, actor: int, cause: str | None) -> Event:
        ray.kill(self.workers.pop(actor).host)
        return actor, Lost(cause)

    def _taken(self) -> Counter[str]:
        return Counter(worker.node for worker in self.workers.values())
