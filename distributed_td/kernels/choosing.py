"""Choosing actions: greedy with shared ties, at random, or from a table of probabilities.

`legal` is a boolean table like Q, or has no rows if every action is legal.
"""

from typing import NamedTuple

import numpy as np

from distributed_td.kernels.draws import below, uniform
from distributed_td.kernels.jit import inline, kernel

_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_BITS_SET = _BITS.sum(axis=1).astype(np.uint8)
_NTH_BIT = np.argsort(1 - _BITS, axis=1, kind="stable").astype(np.uint8)


class Best(NamedTuple):
    """The maximum of a row over its legal actions."""

    value: float
    action: int  # the first that attains it
    ties: int  # how many do
    rival: float  # no other action's value is above this


@inline
def is_legal(legal: np.ndarray, state: int, action: int) -> bool:
    return len(legal) == 0 or legal[np.uint64(state), np.uint64(action)]


@inline
def _entry(q: np.ndarray, plus: np.ndarray | None, legal: np.ndarray, s: int, a: int) -> float:
    value = q[np.uint64(s), np.uint64(a)]
    if plus is not None:
        value += plus[np.uint64(s), np.uint64(a)]
    return value if is_legal(legal, s, a) else -np.inf


@inline
def best_of(q: np.ndarray, plus: np.ndarray | None, legal: np.ndarray, state: int) -> Best:
    """The best of `q[state]`, or of `q[state] + plus[state]`."""
    top, first, ties, rival = _entry(q, plus, legal, state, 0), 0, 1, -np.inf
    for action in range(1, q.shape[1]):
        value = _entry(q, plus, legal, state, action)
        better = value > top
        first = action if better else first
        ties = 1 if better else ties + (value == top)
        top, rival = value if better else top, max(rival, min(value, top))
    return Best(top, first, ties, rival)


@inline
def row_max(q: np.ndarray, legal: np.ndarray, state: int) -> float:
    """As `best_of`, for the value alone. Taking four at a time suits the usual short rows."""
    last, top, action = q.shape[1] - 1, -np.inf, 0
    while True:
        for ahead in range(4):
            value = _entry(q, None, legal, state, min(action + ahead, last))
            top = value if value > top else top
        action += 4
        if action > last:
            return top


@inline
def greedy_action(
    q: np.ndarray,
    plus: np.ndarray | None,
    legal: np.ndarray,
    state: int,
    best: Best,
    rng: np.ndarray,
) -> int:
    """One of the actions that attain `best`, each as likely."""
    if best.ties == 1:
        return best.action
    action, skip = best.action, below(rng, best.ties)
    while skip:
        action += 1
        skip -= _entry(q, plus, legal, state, action) == best.value
    return action


@inline
def random_action(legal: np.ndarray, state: int, actions: int, rng: np.ndarray) -> int:
    if len(legal) == 0:
        return below(rng, actions)
    count = 0
    for action in range(actions):
        count += is_legal(legal, state, action)
    skip, chosen, passed = below(rng, count), 0, 0
    for action in range(actions):
        passed += is_legal(legal, state, action)
        chosen += passed <= skip
    return chosen


@inline
def legal_weight(weights: np.ndarray, legal: np.ndarray, state: int) -> float:
    total = 0.0
    for action in range(weights.shape[1]):
        total += weights[state, action] * is_legal(legal, state, action)
    return total


@inline
def weighted_action(weights: np.ndarray, legal: np.ndarray, state: int, rng: np.ndarray) -> int:
    """A legal action in proportion to its weight, or any legal one if none has weight."""
    left, chosen = uniform(rng) * legal_weight(weights, legal, state), -1
    for action in range(weights.shape[1]):
        if left >= 0 and weights[state, action] > 0 and is_legal(legal, state, action):
            left, chosen = left - weights[state, action], action
    return chosen if chosen >= 0 else random_action(legal, state, weights.shape[1], rng)


@inline
def marked_action(marks: np.ndarray, state: int, rng: np.ndarray) -> int:
    """One of the actions that `mark_greedy` marked, each as likely."""
    row, count = np.uint64(state), 0
    for byte in range(marks.shape[1]):
        count += _BITS_SET[marks[row, np.uint64(byte)]]
    skip, byte = below(rng, count), 0
    while byte + 1 < marks.shape[1] and skip >= _BITS_SET[marks[row, byte]]:
        skip -= _BITS_SET[marks[row, byte]]
        byte += 1
    return 8 * byte + _NTH_BIT[marks[row, np.uint64(byte)], np.uint64(skip)]


@kernel
def mark_greedy(q: np.ndarray, legal: np.ndarray, tried: np.ndarray, marks: np.ndarray) -> None:
    """Set a bit in `marks` for each greedy action: the policy that is broadcast, with its ties.

    If `tried` has rows, an action whose entry there is 0 beats all that were tried.
    """
    for state in range(len(marks)):
        top, row, untried = row_max(q, legal, state), np.uint64(state), False
        for action in range(q.shape[1] if len(tried) else 0):
            untried |= (tried[row, np.uint64(action)] == 0) & is_legal(legal, state, action)
        for action in range(q.shape[1]):
            pair = row, np.uint64(action)
            wanted = tried[pair] == 0 if untried else q[pair] == top
            wanted &= is_legal(legal, state, action)
            marks[row, np.uint64(action >> 3)] |= wanted << (action & 7)


@kernel
def choose_greedy(q: np.ndarray, allowed: np.ndarray, choice: np.ndarray) -> None:
    """The first best allowed action of each state."""
    for state in range(len(choice)):
        choice[state] = best_of(q, None, allowed, state).action
