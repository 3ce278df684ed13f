"""The session whose learner is a Ray actor, and is brought back if it dies or hangs."""

import contextlib
import time
from typing import Any

import numpy as np
import ray
from ray.exceptions import GetTimeoutError, RayError

from distributed_td.cluster.placement import check_capacity
from distributed_td.cluster.pool import RayPool
from distributed_td.cluster.processes import Watchdog, cause_of, start_host, unwrap
from distributed_td.cluster.shipping import Parcel, pack
from distributed_td.errors import RunError
from distributed_td.learning.tables import Snapshot
from distributed_td.runners.actor_learner import ActorLearner
from distributed_td.runners.pool import Cast
from distributed_td.runners.session import Goal, Progress, Setback

_SILENT_SECONDS, _START_SECONDS = 6.0, 120.0
_MOST_FRUITLESS = 8  # deaths in a row, with no step taken in between
_POLL_SECONDS = 0.25


def _make_loop(
    cast: Cast, parcel: Parcel, saved: dict[str, Any] | None, epoch: tuple[int, ...], actors: int
) -> ActorLearner:
    return ActorLearner(cast, RayPool(cast, parcel), saved, epoch, actors)


class RaySession:
    """Each call goes to the learner. If that is lost, the call raises Setback, and a new learner
    starts from the last `state` that was taken. Its actors die with it, and are started anew."""

    def __init__(self, cast: Cast, saved: dict[str, Any] | None, epoch: int) -> None:
        self.settings, self.parcel, self.epoch = cast.settings, pack(cast), epoch
        self._saved = saved
        self._restarts: int = saved.get("learner_restarts", 0) if saved else 0
        self._actors, self._actor_restarts, self._lost_restarts = cast.settings.actors, 0, 0
        self._fruitless, self._steps = 0, -1
        check_capacity(self._actors, self.settings)
        self._start()

    def advance(self, goal: Goal) -> Progress:
        self._actors = goal.actors
        progress: Progress = self._call("advance", goal)
        if progress.steps > self._steps >= 0 or not goal.actors:
            self._fruitless = 0
        if self._steps < 0:  # restarts since the last state are not in the restored count
            self._lost_restarts = max(0, self._actor_restarts - progress.actor_restarts)
        progress.actor_restarts += self._lost_restarts
        self._steps, self._actor_restarts = progress.steps, progress.actor_restarts
        progress.learner_restarts = self._restarts
        progress.learner = self._where
        return progress

    def snapshot(self) -> Snapshot:
        return _owned(self._call("snapshot"))

    def returns(self) -> tuple[np.ndarray, int]:
        values, width = self._call("returns")
        return values.copy(), width

    def state(self) -> dict[str, Any]:
        self._saved = state = self._call("state") | {"learner_restarts": self._restarts}
        return state

    def take_experience(self, *experience: Any) -> None:
        self._call("take_experience", *experience)
        self.state()

    def close(self) -> None:
        if self._making is None:
            with contextlib.suppress(RayError):
                ray.get(self._host.call.remote("close"), timeout=3)
        ray.kill(self._host)
        self._saved = None

    def _start(self) -> None:
        self._host = start_host(ray.get_runtime_context().get_node_id())
        epoch = (self.epoch, self._restarts)
        self._making = self._host.make.remote(
            _make_loop, self.parcel, self._saved, epoch, self._actors
        )
        self._steps = -1

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            if self._making is not None:
                node, pid = self._wait(self._making, _START_SECONDS)
                self._where, self._making = {"node": node, "pid": pid}, None
            return self._wait(self._host.call.remote(method, *arguments), _SILENT_SECONDS)
        except RayError as error:
            ray.kill(self._host)
            self._restarts, self._fruitless = self._restarts + 1, self._fruitless + 1
            if self._fruitless >= _MOST_FRUITLESS:
                raise RunError(
                    f"The learner died {self._fruitless} times in a row without taking a step. "
                    f"The last time: {cause_of(error)}"
                ) from error
            self._start()
            raise Setback from error

    def _wait(self, call: Any, patience: float) -> Any:
        watchdog = Watchdog(self._host)
        while True:
            began = time.monotonic()
            if ray.wait([call], timeout=_POLL_SECONDS)[0]:
                return unwrap(ray.get(call))
            watchdog.waited(time.monotonic() - began)
            if watchdog.silent > patience:
                raise GetTimeoutError(f"Its process did not answer for {patience:.0f} s.")


def _owned(snapshot: Snapshot) -> Snapshot:
    """A copy that does not lie in Ray's object store, which may be gone when it is next used."""
    policy = snapshot.policy
    policy.q, policy.choice = policy.q.copy(), policy.choice.copy()
    policy.allowed = None if policy.allowed is None else policy.allowed.copy()
    return Snapshot(policy, snapshot.visits.copy())
