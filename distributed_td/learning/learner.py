"""The learner: the central table, the replay buffer, and the policies broadcast from them."""

from collections import deque
from typing import Any, Protocol

import numpy as np

from distributed_td.encoding import AsMet, restore_encoding
from distributed_td.envs.problem import Problem
from distributed_td.kernels.choosing import mark_greedy
from distributed_td.kernels.rules import Rates, Tables, horizon_of
from distributed_td.learning.actor import Chunk
from distributed_td.learning.count_replay import COUNTED_PAIR_BYTES, CountReplay
from distributed_td.learning.ring_replay import CAPACITY, RingReplay
from distributed_td.learning.tables import (
    Snapshot,
    check_finite,
    check_table,
    first_rows,
    fit_tables,
    longest_horizon,
    new_tables,
    restored_tables,
    take_snapshot,
)
from distributed_td.limits import check_memory
from distributed_td.settings import Settings
from distributed_td.transitions import TRANSITION

LARGE_PAIRS, _LARGE_BRANCHING = 2**20, 64
_RING_RATIO = 8.0


class Replay(Protocol):
    """Stores transitions and updates the tables from them."""

    tally: Any  # a record with `written` and `updates`

    @property
    def size(self) -> int: ...

    @property
    def age(self) -> float:
        """How many transitions ago, on average, those behind the latest updates came."""

    def learn(
        self, tables: Tables, rates: Rates, transitions: np.ndarray, times: np.ndarray | None
    ) -> None:
        """Take in transitions, each `times` over if that is given."""

    def hopes(self, tables: Tables) -> np.ndarray | None:
        """An optimistic table for actors to follow, if one is kept."""

    def refine(self, snapshot: Snapshot) -> None: ...

    def state(self) -> dict[str, Any]: ...

    def restore(self, state: dict[str, Any]) -> None: ...


def replay_kind(problem: Problem, settings: Settings) -> str:
    needs_ring = settings.alpha or settings.replay_capacity or settings.algorithm == "double-q"
    return settings.replay or ("uniform" if needs_ring or _is_large(problem) else "counts")


def ring_ratio(problem: Problem, settings: Settings) -> float:
    """In a large compiled model a new transition costs no more than replaying an old one."""
    cheap = _is_large(problem) and settings.replay != "prioritized"
    return settings.replay_ratio or (1.0 if cheap else _RING_RATIO)


def check_learner(problem: Problem, settings: Settings) -> None:
    """Refuse a learner that would pass the memory limit, before anything is started for it."""
    rows, actions = first_rows(problem), problem.actions.size
    if replay_kind(problem, settings) == "counts":
        check_table(rows, actions, COUNTED_PAIR_BYTES)
    else:
        check_table(rows * (1 + (settings.algorithm == "double-q")), actions)
        capacity = settings.replay_capacity or CAPACITY
        check_memory(capacity * TRANSITION.itemsize, f"A replay buffer of {capacity:,} transitions")


def _is_large(problem: Problem) -> bool:
    if not problem.compiled or problem.model is None:
        return False
    pairs = len(problem.model.offsets) - 1
    return pairs > LARGE_PAIRS or len(problem.model.outcomes) > _LARGE_BRANCHING * pairs


class Learner:
    """Q-learning on whatever it is given. It knows nothing of Ray, or of who acted."""

    def __init__(
        self, problem: Problem, settings: Settings, saved: dict[str, Any] | None = None
    ) -> None:
        self.problem, self.settings = problem, settings
        self.tables = new_tables(problem, settings)
        kind = replay_kind(problem, settings)
        self.replay: Replay = (
            CountReplay(self.tables, settings)
            if kind == "counts"
            else RingReplay(
                self.tables, settings, kind == "prioritized", ring_ratio(problem, settings)
            )
        )
        self.version, self.terminations, self.rewarded = -1, 0, False
        self._policies: deque[np.ndarray] = deque(maxlen=settings.policy_lag + 1)
        if saved is not None:
            self._restore(saved)
        self.learn(np.zeros(0, TRANSITION))  # loads the machine code
        if saved is None:
            self.broadcast()

    def learn(self, transitions: np.ndarray, times: np.ndarray | None = None) -> None:
        settings = self.settings
        self.tables = fit_tables(self.tables, self.problem, settings)
        horizon = horizon_of.py_func(  # type: ignore[attr-defined]
            longest_horizon(settings.gamma), int(self.replay.tally["written"]), self.terminations
        )
        rates = Rates(settings.gamma, settings.alpha or 0.0, horizon)
        self.replay.learn(self.tables, rates, transitions, times)
        ended = transitions["terminated"]
        self.terminations += int(np.count_nonzero(ended) if times is None else times[ended].sum())
        self.rewarded = self.rewarded or bool(transitions["reward"].any())

    def learn_chunk(self, chunk: Chunk) -> np.ndarray:
        """Learn from an actor's chunk, and give its transitions in this table's rows."""
        transitions, masks, states = chunk.transitions, chunk.masks, self.problem.states
        if chunk.met is not None and isinstance(states, AsMet):
            theirs, ours = chunk.met[0], states.add_keys(chunk.met[1])
            transitions = transitions.copy()
            for field in ("state", "next_state"):
                transitions[field] = ours[theirs.searchsorted(transitions[field])]
            masks = masks and (ours[theirs.searchsorted(masks[0])], masks[1])
            self.tables = fit_tables(self.tables, self.problem, self.settings)
        if masks is not None:
            self.tables.legal[masks[0]] = masks[1]
        self.learn(transitions)
        return transitions

    def broadcast(self) -> None:
        """Make the next version of the greedy policy."""
        tables, optimism = self.tables, self.settings.optimism
        q = self.replay.hopes(tables) if optimism else None
        tried = tables.visits
        if len(tables.twin_q):
            q, tried = tables.q + tables.twin_q, tried | tables.twin_visits
        marks = np.zeros((self.problem.states.size, -(-tables.q.shape[1] // 8)), np.uint8)
        mark_greedy(
            tables.q if q is None else q, tables.legal, tried if optimism else tried[:0], marks
        )
        self._policies.append(marks)
        self.version += 1
        check_memory(len(self._policies) * marks.nbytes, "The policies kept for --policy-lag")

    def behavior_policy(self) -> tuple[int, np.ndarray]:
        """The version that actors are to follow, and its marks."""
        return self.version - len(self._policies) + 1, self._policies[0]

    def snapshot(self) -> Snapshot:
        snapshot = take_snapshot(self.tables, self.problem, tried_only=True)
        self.replay.refine(snapshot)
        return snapshot

    def state(self) -> dict[str, Any]:
        check_finite(self.tables.q)
        return {
            "states": self.problem.states.state(),
            "tables": self.tables._asdict(),
            "replay": self.replay.state(),
            "policies": np.concatenate(self._policies),
            "policy_rows": np.array([len(marks) for marks in self._policies]),
            "version": self.version,
            "terminations": self.terminations,
            "rewarded": self.rewarded,
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        self.problem.states = restore_encoding(saved["states"])
        self.tables = restored_tables(saved["tables"])
        self.replay.restore(saved["replay"])
        self._policies.extend(np.split(saved["policies"], np.cumsum(saved["policy_rows"])[:-1]))
        self.version, self.terminations = saved["version"], saved["terminations"]
        self.rewarded = saved["rewarded"]
