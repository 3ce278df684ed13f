"""The update rules. Each moves one entry of the table toward a target:

    Q(s, a) ← Q(s, a) + α (r + γ · bootstrap − Q(s, a))

and they differ in the bootstrap (Sutton & Barto, chapter 6). It is 0 after termination, though
not after a time limit.
"""

from typing import NamedTuple

import numpy as np

from distributed_td.kernels.choosing import Best, best_of, greedy_action, is_legal, legal_weight
from distributed_td.kernels.jit import inline

MOST_VISITS = 2**32 - 1


class Tables(NamedTuple):
    """What is learned, states by actions. Twins are Double Q's second table, or have no rows."""

    q: np.ndarray
    visits: np.ndarray  # updates of each pair, up to MOST_VISITS
    twin_q: np.ndarray
    twin_visits: np.ndarray
    legal: np.ndarray


class Rates(NamedTuple):
    gamma: float
    alpha: float  # a constant step size, or 0 for one that decays
    horizon: float  # how slowly it decays


@inline
def step_size(visits: np.ndarray, state: int, action: int, rates: Rates) -> float:
    """Count a visit, and give α: constant, or (H + 1) / (H + n) at the pair's nth visit."""
    count = min(np.int64(visits[np.uint64(state), np.uint64(action)]) + 1, MOST_VISITS)
    visits[np.uint64(state), np.uint64(action)] = count
    return rates.alpha if rates.alpha else (rates.horizon + 1.0) / (rates.horizon + count)


@inline
def move(
    q: np.ndarray, visits: np.ndarray, state: int, action: int, target: float, rates: Rates
) -> float:
    """Move Q(state, action) toward `target`, and give the error that it had."""
    error = target - q[np.uint64(state), np.uint64(action)]
    q[np.uint64(state), np.uint64(action)] += step_size(visits, state, action, rates) * error
    return error


@inline
def q_learning(
    tables: Tables, state: int, action: int, reward: float, best: float, rates: Rates
) -> float:
    """Q-learning, where `best` is max Q(s′, ·), or 0 after termination."""
    return move(tables.q, tables.visits, state, action, reward + rates.gamma * best, rates)


@inline
def double_q(
    tables: Tables,
    twin: bool,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    rates: Rates,
    rng: np.ndarray,
) -> float:
    """Double Q-learning: the table that is updated picks the next action, the other values it."""
    own, other = (tables.twin_q, tables.q) if twin else (tables.q, tables.twin_q)
    visits = tables.twin_visits if twin else tables.visits
    bootstrap = 0.0
    if not terminated:
        best = best_of(own, None, tables.legal, next_state)
        pick = greedy_action(own, None, tables.legal, next_state, best, rng)
        bootstrap = other[np.uint64(next_state), np.uint64(pick)]
    return move(own, visits, state, action, reward + rates.gamma * bootstrap, rates)


@inline
def expected_value(
    tables: Tables, weights: np.ndarray, state: int, best: Best, epsilon: float
) -> float:
    """Expected Sarsa's bootstrap, Σ π(a|s) Q(s, a). π is ε-greedy, or ε-mixed with `weights`."""
    total, count, weighted = 0.0, 0, 0.0
    for action in range(tables.q.shape[1]):
        legal = is_legal(tables.legal, state, action)
        value = tables.q[np.uint64(state), np.uint64(action)] * legal
        total, count = total + value, count + legal
        if len(weights):
            weighted += weights[state, action] * value
    usual = best.value
    if len(weights):
        weight = legal_weight(weights, tables.legal, state)
        usual = weighted / weight if weight else total / count
    return (1.0 - epsilon) * usual + epsilon * total / count


@inline
def horizon_of(longest: float, steps: int, terminations: int) -> float:
    """H for a decaying α: a few episodes' length, and at most `longest`.

    Errors in the bootstrap die out over about the horizon, so α must stay large for that long;
    where episodes are short, it can fall sooner and average more noise away.
    """
    return min(longest, 2.0 * steps / terminations) if terminations else longest
