"""Passing a reward back to earlier steps: by a window (n-step, Monte Carlo) or by traces."""

from typing import Any

import numpy as np

from distributed_td.kernels.jit import inline
from distributed_td.kernels.rules import Rates, Tables, move, step_size

# A remembered step. In a window `value` is its reward; in a list of traces, its eligibility.
MEMORY = np.dtype([("state", "i4"), ("action", "i4"), ("value", "f8"), ("alpha", "f8")], align=True)

FADED = 1e-6
"""A trace below this is dropped, so a step's cost does not depend on the size of the table."""


@inline
def step_at(window: np.ndarray, time: int) -> Any:
    """The window is a ring whose size is a power of two."""
    return window[np.uint64(time & (len(window) - 1))]


@inline
def window_step(
    tables: Tables, window: np.ndarray, first: int, end: int, bootstrap: float, rates: Rates
) -> None:
    """Update step `first` toward the rewards up to step `end`, and the bootstrap after them."""
    target = bootstrap
    for time in range(end - 1, first - 1, -1):
        target = step_at(window, time).value + rates.gamma * target
    oldest = step_at(window, first)
    move(tables.q, tables.visits, oldest.state, oldest.action, target, rates)


@inline
def window_flush(
    tables: Tables,
    window: np.ndarray,
    first: int,
    end: int,
    bootstrap: float,
    rates: Rates,
    seen: np.ndarray,
) -> int:
    """At an episode's end, update each waiting step toward its return. Gives the updates made.

    If `seen` has rows, only each pair's first visit counts. It is left all false.
    """
    target, updates = bootstrap, 0
    for time in range(end - 1, first - 1, -1):
        target = step_at(window, time).value + rates.gamma * target
        step_at(window, time).value = target
    for time in range(first, end):
        entry = step_at(window, time)
        if len(seen):
            pair = np.uint64(entry.state), np.uint64(entry.action)
            if seen[pair]:
                continue
            seen[pair] = True
        move(tables.q, tables.visits, entry.state, entry.action, entry.value, rates)
        updates += 1
    if len(seen):
        for time in range(first, end):
            entry = step_at(window, time)
            seen[np.uint64(entry.state), np.uint64(entry.action)] = False
    return updates


@inline
def trace_step(
    tables: Tables,
    traces: np.ndarray,
    count: int,
    state: int,
    action: int,
    target: float,
    rates: Rates,
    decay: float,
    accumulate: bool,
) -> int:
    """Sarsa(λ): give this step's error to each of `count` traces. Gives how many are left."""
    error = target - tables.q[state, action]
    eligibility, kept = 1.0, 0
    for index in range(count):
        trace = traces[np.uint64(index)]
        s, a, alpha = trace.state, trace.action, trace.alpha
        value = trace.value * rates.gamma * decay
        if s == state and a == action:
            eligibility += value if accumulate else 0.0
        elif value >= FADED:
            _credit(tables.q, traces[np.uint64(kept)], s, a, value, alpha, error)
            kept += 1
    alpha = step_size(tables.visits, state, action, rates)
    if not rates.alpha:  # a decaying α starts at 1, where an accumulated trace would overshoot
        alpha = min(alpha, 1.0 / eligibility)
    _credit(tables.q, traces[np.uint64(kept)], state, action, eligibility, alpha, error)
    return kept + 1


@inline
def _credit(
    q: np.ndarray, trace: np.void, state: int, action: int, value: float, alpha: float, error: float
) -> None:
    q[np.uint64(state), np.uint64(action)] += alpha * value * error
    trace["state"], trace["action"], trace["value"], trace["alpha"] = state, action, value, alpha
