"""Uniform and prioritized replay: the latest transitions, first in, first out."""

from typing import Any

import numpy as np

from distributed_td.kernels.draws import stream
from distributed_td.kernels.ring import BATCH, TALLY, Ring, learn_from_ring
from distributed_td.kernels.rules import Rates, Tables
from distributed_td.learning.tables import Snapshot, resized
from distributed_td.settings import Settings
from distributed_td.transitions import TRANSITION, frozen

CAPACITY = 1_000_000
_SLICE = 2**20


class RingReplay:
    """A transition is replayable from when it comes until `capacity` more have come."""

    def __init__(self, tables: Tables, settings: Settings, prioritized: bool, ratio: float) -> None:
        capacity = settings.replay_capacity or CAPACITY
        self.ratio, self.seed = ratio, settings.seed
        self.ring = Ring(
            rows=np.zeros(capacity, TRANSITION),
            errors=np.zeros((len(tables.q) * prioritized, tables.q.shape[1])),
            tally=np.zeros(1, TALLY),
            picks=np.zeros(BATCH, np.int64),
            sizes=np.zeros(BATCH),
            rng=stream(settings.seed, 4),
        )
        self.tally = self.ring.tally[0]
        self.age = 0.0

    @property
    def size(self) -> int:
        return min(int(self.tally["written"]), len(self.ring.rows))

    def learn(
        self, tables: Tables, rates: Rates, transitions: np.ndarray, times: np.ndarray | None
    ) -> None:
        if times is not None:
            self._learn_repeated(tables, rates, transitions, times)
            return
        self.ring = self.ring._replace(errors=resized(self.ring.errors, len(tables.q)))
        before, self.tally["ages"] = int(self.tally["updates"]), 0
        learn_from_ring(self.ring, tables, rates, self.ratio, frozen(transitions))
        if self.tally["updates"] > before:
            self.age = float(self.tally["ages"] / (self.tally["updates"] - before))

    def _learn_repeated(
        self, tables: Tables, rates: Rates, transitions: np.ndarray, times: np.ndarray
    ) -> None:
        """Each transition `times` over, evenly mixed, a slice at a time."""
        rng = np.random.default_rng(self.seed)
        slices = -(-int(times.sum()) // _SLICE)
        phase = rng.integers(slices, size=len(times))
        for number in range(slices):
            indices = np.repeat(
                np.arange(len(times)), (times + (phase + number) % slices) // slices
            )
            self.learn(tables, rates, transitions[rng.permutation(indices)], None)

    def hopes(self, tables: Tables) -> np.ndarray | None:
        return None

    def refine(self, snapshot: Snapshot) -> None:
        pass

    def state(self) -> dict[str, Any]:
        ring = self.ring
        rows = ring.rows[: self.size]
        return {"rows": rows, "errors": ring.errors, "tally": ring.tally, "rng": ring.rng}

    def restore(self, state: dict[str, Any]) -> None:
        self.ring.rows[: len(state["rows"])] = state["rows"]
        self.ring.tally[:], self.ring.rng[:] = state["tally"], state["rng"]
        self.ring = self.ring._replace(errors=np.array(state["errors"]))
