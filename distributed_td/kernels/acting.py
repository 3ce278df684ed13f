"""An actor's loop: act on a frozen policy and write down the transitions."""

from typing import NamedTuple

import numpy as np

from distributed_td.kernels.choosing import is_legal, marked_action, random_action, weighted_action
from distributed_td.kernels.draws import uniform
from distributed_td.kernels.jit import kernel
from distributed_td.kernels.machine import prefetch
from distributed_td.kernels.stepping import (
    ENDED,
    FAILED,
    PAUSE,
    TERMINATED,
    TRUNCATED,
    World,
    reset,
    step,
)

# One copy of the environment. A clock of 0 means that an episode is yet to begin.
LANE = np.dtype([("state", "i8"), ("action", "i8"), ("clock", "i8"), ("episode_return", "f8")])


class Behavior(NamedTuple):
    marks: np.ndarray  # the greedy actions, as bits
    weights: np.ndarray  # a fixed behavior's probabilities; no rows if `marks` are followed
    legal: np.ndarray
    epsilon: np.ndarray  # one number
    epsilon_decay: float
    epsilon_min: float
    rng: np.ndarray


@kernel
def run_actor(
    behavior: Behavior,
    world: World,
    lanes: np.ndarray,
    out: np.ndarray,
    returns: np.ndarray,
) -> tuple[int, int]:
    """Fill `out` with transitions, or stop early once `returns` is full or the env pauses.

    Gives the numbers of transitions and of episodes. A step in a large model waits on memory three
    times; taking each stage for all lanes at once lets those waits overlap.
    """
    marks, weights, legal, rng = behavior.marks, behavior.weights, behavior.legal, behavior.rng
    actions, epsilon = world.num_actions, behavior.epsilon[0]
    count, episodes, flags = 0, 0, 0
    while count < len(out) and episodes < len(returns) and not flags & (PAUSE | FAILED):
        width = min(len(lanes), len(out) - count, len(returns) - episodes)
        for index in range(width):
            lane = lanes[index]
            if lane.clock == 0:
                lane.state, flags = reset(world, legal)
                if flags & FAILED:
                    return count, episodes
            state, action = lane.state, -1
            if uniform(rng) >= epsilon:
                if len(weights):
                    action = weighted_action(weights, legal, state, rng)
                else:
                    action = marked_action(marks, state, rng)
            if action < 0 or action >= actions or not is_legal(legal, state, action):
                action = random_action(legal, state, actions, rng)
            lane.action = action
            prefetch(world.offsets, state * actions + action)
        if width > 1:
            for index in range(width):
                pair = lanes[index].state * actions + lanes[index].action
                prefetch(world.outcomes, world.offsets[pair])
                prefetch(world.outcomes, world.offsets[pair + 1] - 1)
        for index in range(width):
            lane = lanes[index]
            next_state, reward, flags = step(world, legal, lane.state, lane.action, lane.clock + 1)
            if flags & FAILED:
                break
            prefetch(marks, next_state * marks.shape[1])
            row = out[np.uint64(count)]
            row.state, row.action, row.reward = lane.state, lane.action, reward
            row.next_state, row.terminated = next_state, flags & TERMINATED != 0
            row.truncated = flags & ENDED == TRUNCATED
            count += 1
            lane.state, lane.clock = next_state, lane.clock + 1
            lane.episode_return += reward
            if flags & ENDED:
                returns[episodes] = lane.episode_return
                episodes, lane.clock, lane.episode_return = episodes + 1, 0, 0.0
                epsilon = max(behavior.epsilon_min, epsilon * behavior.epsilon_decay)
    behavior.epsilon[0] = epsilon
    return count, episodes
