"""Passes over a model, and over the Markov chain that a policy makes of it."""

from typing import NamedTuple

import numpy as np

from distributed_td.kernels.jit import inline, kernel

ROUNDING = 8e-15  # sums that differ by less than this share are taken as equal
_NEGLIGIBLE = 1e-40  # probability mass that is dropped, long before it turns subnormal


class Dynamics(NamedTuple):
    """A model's arrays. `mask` is flat, and empty if every action is legal."""

    actions: int
    offsets: np.ndarray
    outcomes: np.ndarray
    mask: np.ndarray


class Chain(NamedTuple):
    """A Markov reward process in compressed rows, whose values solve v = reward + P v.

    The discount is folded into `weights`. `leak` is what each row lacks of 1, by discount and
    termination. It is summed from its parts, so it is accurate however small it is.
    """

    offsets: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    leak: np.ndarray
    reward: np.ndarray


class Crowd(NamedTuple):
    """A distribution over a chain's states, with the states that hold mass listed first."""

    mass: np.ndarray
    states: np.ndarray


@inline
def _legal(model: Dynamics, pair: int) -> bool:
    return len(model.mask) == 0 or model.mask[pair]


@inline
def _backup(model: Dynamics, pair: int, gamma: float, v: np.ndarray) -> float:
    """The expectation of r + γ v(s′)."""
    total = below = 0.0
    for index in range(model.offsets[pair], model.offsets[pair + 1]):
        outcome = model.outcomes[np.uint32(index)]
        target = np.float64(outcome.reward)
        if outcome.successor >= 0:
            target += gamma * v[np.uint32(outcome.successor)]
        total += (outcome.cumulative - below) * target
        below = np.float64(outcome.cumulative)
    return total


@kernel
def back_up(model: Dynamics, gamma: float, v: np.ndarray, q: np.ndarray) -> None:
    """Fill the flat `q` with the action values of `v`."""
    for pair in range(len(q)):
        q[pair] = _backup(model, pair, gamma, v) if _legal(model, pair) else -np.inf


@kernel
def improve(
    model: Dynamics,
    gamma: float,
    epsilon: float,
    order: np.ndarray,
    backward: bool,
    margin: float,
    v: np.ndarray,
    choice: np.ndarray,
) -> tuple[int, float]:
    """One Gauss–Seidel sweep of value iteration, in `order` or, if that is empty, by number.

    A choice gives way only to an action that is better by more than `margin` and rounding.
    Returns how many did, and the sum of their squared advantages.
    """
    switches, squares = 0, 0.0
    for turn in range(len(v)):
        state = len(v) - 1 - turn if backward else turn
        if len(order):
            state = order[state]
        kept = best = -np.inf
        total, count, winner = 0.0, 0, -1
        for action in range(model.actions):
            pair = np.uint32(state * model.actions + action)
            if _legal(model, pair):
                q = _backup(model, pair, gamma, v)
                total += q
                count += 1
                kept = q if action == choice[state] else kept
                winner = action if q > best else winner
                best = q if q > best else best
        if best - kept > margin + ROUNDING * abs(best):
            switches += 1
            squares += (best - kept) * (best - kept)
            choice[state], kept = winner, best
        if count:
            v[state] = kept + epsilon * (total / count - kept) if epsilon else kept
    return switches, squares


@kernel
def search(
    model: Dynamics, roots: np.ndarray, widest: int, seen: np.ndarray, order: np.ndarray
) -> bool:
    """List in `order`, breadth first from each root in turn, the states not yet `seen`.

    Gives up, returning false, once more than `widest` states wait in the queue.
    """
    head = tail = 0
    for turn in range(len(roots)):
        if seen[roots[turn]]:
            continue
        seen[roots[turn]], order[tail] = True, roots[turn]
        tail += 1
        while head < tail:
            first = order[head] * model.actions
            head += 1
            for pair in range(first, first + model.actions):
                if _legal(model, pair):
                    for index in range(model.offsets[pair], model.offsets[pair + 1]):
                        successor = model.outcomes[index].successor
                        if successor >= 0 and not seen[successor]:
                            seen[successor], order[tail] = True, successor
                            tail += 1
            if tail - head > widest:
                return False
    return True


@kernel
def follow(
    model: Dynamics,
    gamma: float,
    choice: np.ndarray,
    epsilon: float,
    probabilities: np.ndarray,
    chain: Chain,
) -> int:
    """Fill `chain` for the flat `probabilities` or, if they are empty, the ε-soft `choice`.

    Returns the number of entries. If that is more than the chain has room for, call again.
    """
    entries = 0
    for state in range(len(chain.leak)):
        first = state * model.actions
        low, high, spread = first, first + model.actions, 0.0
        if epsilon:
            for pair in range(low, high):
                spread += _legal(model, pair)
            spread = epsilon / spread
        elif len(choice):
            low = first + choice[state]
            high = low + (low >= first)
        reward = size = ended = total = 0.0
        for pair in range(low, high):
            if len(probabilities):
                share = probabilities[pair]
            else:
                share = 1.0 - epsilon if pair == first + choice[state] else 0.0
                if epsilon and _legal(model, pair):
                    share += spread
            below = 0.0
            for index in range(model.offsets[pair], model.offsets[pair + 1]):
                outcome = model.outcomes[np.uint32(index)]
                probability = share * (outcome.cumulative - below)
                below = np.float64(outcome.cumulative)
                total += probability
                reward += probability * outcome.reward
                size += probability * abs(outcome.reward)
                if outcome.successor < 0:
                    ended += probability
                elif probability > 0:
                    if entries < len(chain.targets):
                        chain.targets[entries] = outcome.successor
                        chain.weights[entries] = gamma * probability
                    entries += 1
        chain.offsets[state + 1] = entries
        chain.leak[state] = (1.0 - gamma) + gamma * ended if total else 1.0
        # A fair bet must come to exactly 0, or repeating it forever would be worth ±inf.
        chain.reward[state] = reward if abs(reward) > ROUNDING * size else 0.0
    return entries


@kernel
def advance(
    chain: Chain,
    crowd: Crowd,
    spare: Crowd,
    count: int,
    steps: int,
    earlier: np.ndarray,
    tolerance: float,
) -> tuple[int, int, float, bool]:
    """Move a crowd, which is in `count` states, up to `steps` steps along the chain.

    Stops early once the crowd is gone, or is within `tolerance` of the masses `earlier`, both in
    all and where it earns reward. Returns the new count, the steps taken, the reward collected,
    and whether it stopped early. `spare` must hold no mass, and is left so.
    """
    collected = 0.0
    for step in range(steps):
        arrived = 0
        for turn in range(count):
            state = crowd.states[turn]
            mass = crowd.mass[state]
            crowd.mass[state] = 0.0
            collected += mass * chain.reward[state]
            for entry in range(chain.offsets[state], chain.offsets[state + 1]):
                target, flow = chain.targets[entry], mass * chain.weights[entry]
                if flow > _NEGLIGIBLE:
                    spare.states[arrived] = target
                    arrived += spare.mass[target] == 0.0
                    spare.mass[target] += flow
        everywhere = 8 * arrived > len(earlier)  # then memory is best read in order
        count = 0
        alive = moved = stake = stake_moved = 0.0
        for turn in range(len(earlier) if everywhere else arrived):
            state = turn if everywhere else np.int64(spare.states[turn])
            mass, size = spare.mass[state], abs(chain.reward[state])
            crowd.mass[state], spare.mass[state], crowd.states[count] = mass, 0.0, state
            count += mass > 0.0
            change = abs(mass - earlier[state])
            alive += mass
            moved += change
            stake += mass * size
            stake_moved += change * size
        if (moved <= tolerance * alive and stake_moved <= tolerance * stake) or count == 0:
            return count, step + 1, collected, True
    return count, steps, collected, False
