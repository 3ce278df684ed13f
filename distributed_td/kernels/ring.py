"""Replay from a ring of the latest transitions, uniform or prioritized."""

from typing import NamedTuple

import numpy as np

from distributed_td.kernels.choosing import best_of
from distributed_td.kernels.draws import below, scramble, uniform
from distributed_td.kernels.jit import inline, kernel
from distributed_td.kernels.machine import prefetch
from distributed_td.kernels.rules import Rates, Tables, double_q, q_learning

BATCH = 64  # rows fetched from memory together
_AHEAD = 16  # how many new transitions ahead the table is fetched
_LEAST_CHANCE = 1 / 8

TALLY = np.dtype(
    [("written", "i8"), ("updates", "i8"), ("credit", "f8"), ("ages", "f8"), ("usual_error", "f8")]
)


class Ring(NamedTuple):
    rows: np.ndarray
    errors: np.ndarray  # each pair's latest |TD error|; no rows for uniform replay
    tally: np.ndarray
    picks: np.ndarray  # scratch space for BATCH slots
    rng: np.ndarray


@kernel
def learn_from_ring(
    ring: Ring, tables: Tables, rates: Rates, ratio: float, transitions: np.ndarray
) -> None:
    """Store `transitions`, and make `ratio` updates for each: one on itself, the rest replayed."""
    tally, capacity = ring.tally[0], len(ring.rows)
    slot, fresh = tally.written % capacity, ratio >= 1.0
    block = min(BATCH, capacity)
    for first in range(0, len(transitions), block):
        end = min(first + block, len(transitions))
        for index in range(first, end):
            ring.rows[np.uint64(slot)] = transitions[np.uint64(index)]
            if fresh:
                _fetch(tables, transitions[np.uint64(min(index + _AHEAD, len(transitions) - 1))])
                _update(ring, tables, rates, slot, tally.written + index - first)
            slot = slot + 1 if slot + 1 < capacity else 0
        tally.written += end - first
        tally.updates += (end - first) * fresh
        tally.credit += (end - first) * (ratio - fresh)
        while tally.credit >= 1.0:
            tally.credit -= _replay(ring, tables, rates, slot, int(min(tally.credit, BATCH)))


@inline
def _replay(ring: Ring, tables: Tables, rates: Rates, head: int, most: int) -> int:
    """Update on up to `most` transitions drawn from the ring. Gives how many.

    Prioritized replay draws uniformly too, and keeps a draw with a chance that grows with its
    pair's latest error. A pair's outcomes thus stay in proportion, and need no importance weights.
    """
    tally, capacity = ring.tally[0], len(ring.rows)
    size, kept = min(tally.written, capacity), 0
    draws = BATCH if len(ring.errors) else most
    for index in range(draws):
        slot = head - 1 - below(ring.rng, size)
        ring.picks[index] = slot + capacity if slot < 0 else slot
        prefetch(ring.rows, ring.picks[index])
    for index in range(draws):
        slot = ring.picks[index]
        row = ring.rows[np.uint64(slot)]
        ring.picks[kept] = slot
        if len(ring.errors):
            draw = uniform(ring.rng)
            urgent = 2.0 * draw * tally.usual_error < ring.errors[row.state, row.action]
            kept += (draw < _LEAST_CHANCE) | urgent
        else:
            kept += 1
            _fetch(tables, row)
    kept, ages = min(kept, most), 0
    for index in range(kept):
        slot = ring.picks[index]
        age = head - 1 - slot + (capacity if slot >= head else 0)
        _update(ring, tables, rates, slot, tally.written - 1 - age)
        ages += age
    tally.updates += kept
    tally.ages += ages
    return kept


@inline
def _fetch(tables: Tables, row: np.void) -> None:
    actions = tables.q.shape[1]
    prefetch(tables.q, row["next_state"] * actions)
    prefetch(tables.q, row["next_state"] * actions + actions - 1)
    prefetch(tables.q, row["state"] * actions + row["action"])
    prefetch(tables.visits, row["state"] * actions + row["action"])


@inline
def _update(ring: Ring, tables: Tables, rates: Rates, slot: int, serial: int) -> None:
    row = ring.rows[np.uint64(slot)]
    state, action, reward, next_state = row.state, row.action, row.reward, row.next_state
    if len(tables.twin_q):
        # A stored transition always serves the same table, which keeps the two independent.
        twin = scramble(serial) & np.uint64(1) != 0
        error = double_q(
            tables, twin, state, action, reward, next_state, row.terminated, rates, ring.rng
        )
    else:
        best = best_of(tables.q, None, tables.legal, next_state).value
        error = q_learning(tables, state, action, reward, 0.0 if row.terminated else best, rates)
    if len(ring.errors):
        ring.errors[state, action] = abs(error)
        ring.tally[0].usual_error += (abs(error) - ring.tally[0].usual_error) / 1024
