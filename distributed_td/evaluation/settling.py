"""Telling without a model whether a table has stopped changing in ways that matter."""

from typing import NamedTuple

import numpy as np

from distributed_td.encoding import AsMet
from distributed_td.learning.tables import Snapshot
from distributed_td.policy import Policy

_MOST_STATES = 2**20


class Mark(NamedTuple):
    """What is remembered of the table at one time."""

    steps: int
    choice: np.ndarray
    v: np.ndarray
    visits: np.ndarray  # by state


class Change(NamedTuple):
    """Since a mark, as fractions of the values' size, with states weighted by recent visits."""

    regret: float  # what the old policy loses over an episode, by the new table's account
    drift: float  # how far the values have moved


def mark(steps: int, snapshot: Snapshot) -> Mark:
    policy, rows = snapshot.policy, _sample(snapshot.policy)
    choice = policy.choice[rows].copy()
    v = policy.q[rows][np.arange(len(choice)), choice]
    return Mark(steps, choice, v, snapshot.visits[rows].sum(axis=1, dtype=np.int64))


def change_since(old: Mark, new: Mark, policy: Policy, horizon: float) -> Change:
    q = policy.q[_sample(policy)]
    known = len(old.choice)  # states met since then count as wholly changed
    weights = new.visits.astype(np.float64)
    weights[:known] = np.maximum(weights[:known] - old.visits, 0)
    size = float(weights @ np.abs(new.v))
    if not size:
        return Change(np.inf, np.inf) if not weights.any() else Change(0.0, 0.0)
    unknown = weights[known:] @ np.abs(new.v[known:])
    regret = weights[:known] @ np.abs(new.v[:known] - q[np.arange(known), old.choice])
    drift = weights[:known] @ np.abs(new.v[:known] - old.v)
    return Change(float(horizon * regret + unknown) / size, float(drift + unknown) / size)


def _sample(policy: Policy) -> slice:
    """Of a huge table of fixed size, evenly spaced rows stand for all."""
    return slice(
        None, None, 1 if isinstance(policy.states, AsMet) else len(policy.q) // _MOST_STATES | 1
    )
