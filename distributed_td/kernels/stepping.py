"""Stepping an environment from a kernel: through a Model's arrays, or by a call into Python."""

from typing import NamedTuple

import numpy as np

from distributed_td.kernels.draws import below, normal, uniform
from distributed_td.kernels.jit import inline
from distributed_td.kernels.machine import call

# What a step reports. A Python environment answers with `row << FLAG_BITS | flags`.
TERMINATED, TRUNCATED, PAUSE, MASKED, FAILED = 1, 2, 4, 8, 16
FLAG_BITS = 5
ENDED = TERMINATED | TRUNCATED
RESET = -1  # the action that asks a Python environment for a new episode


class World(NamedTuple):
    """An environment. Either the Model's arrays or the three fields for Python are in use."""

    offsets: np.ndarray
    outcomes: np.ndarray
    reward_noise: np.ndarray  # by pair; empty for none
    starts: np.ndarray
    start_cumulative: np.ndarray  # empty if all starts are equally likely
    rng: np.ndarray
    callback: int  # the `id` of the function that steps a Python environment, or 0
    reward: np.ndarray  # where it leaves the reward
    mask: np.ndarray  # where it leaves the action mask
    num_actions: int
    time_limit: int


@inline
def reset(world: World, legal: np.ndarray) -> tuple[int, int]:
    """The first state of a new episode, and flags."""
    if world.callback:
        return _ask_python(world, legal, RESET)
    if len(world.start_cumulative):
        index = _first_above(world.start_cumulative, 0, len(world.starts), uniform(world.rng))
    else:
        index = below(world.rng, len(world.starts))
    return np.int64(world.starts[index]), 0


@inline
def step(
    world: World, legal: np.ndarray, state: int, action: int, clock: int
) -> tuple[int, float, int]:
    """The next state, the reward and flags, for step number `clock` of an episode."""
    timed_out = TRUNCATED if clock >= world.time_limit else 0
    if world.callback:
        next_state, flags = _ask_python(world, legal, action)
        return next_state, world.reward[0], flags | timed_out

    pair = np.uint64(state * world.num_actions + action)
    first, end = np.int64(world.offsets[pair]), np.int64(world.offsets[pair + np.uint64(1)])
    if end - first > 1:
        first = _first_above(world.outcomes["cumulative"], first, end, uniform(world.rng))
    outcome = world.outcomes[np.uint64(first)]
    reward, successor = np.float64(outcome.reward), np.int64(outcome.successor)
    if len(world.reward_noise) and world.reward_noise[pair]:
        reward += world.reward_noise[pair] * normal(world.rng)
    if successor < 0:
        return ~successor, reward, TERMINATED | timed_out
    return successor, reward, timed_out


@inline
def _first_above(cumulative: np.ndarray, low: int, end: int, draw: float) -> int:
    """Search with no branch on the draw, which the processor could never predict."""
    size = end - low
    while size > 3:
        half = size >> 1
        low += half & -np.int64(cumulative[np.uint64(low + half - 1)] <= draw)
        size -= half
    second = cumulative[np.uint64(low + min(1, size - 1))] <= draw
    return low + (cumulative[np.uint64(low)] <= draw) + second


@inline
def _ask_python(world: World, legal: np.ndarray, action: int) -> tuple[int, int]:
    answer = call(world.callback, action, FAILED)
    state = answer >> FLAG_BITS
    if answer & MASKED:
        for each in range(world.num_actions):
            legal[state, each] = world.mask[each]
    return state, answer & (ENDED | PAUSE | FAILED)
