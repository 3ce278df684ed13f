"""The textbook loop: one agent acts and learns, step by step, under any of the rules."""

from typing import NamedTuple

import numpy as np

from distributed_td.kernels.choosing import (
    Best,
    best_of,
    greedy_action,
    random_action,
    weighted_action,
)
from distributed_td.kernels.credit import step_at, trace_step, window_flush, window_step
from distributed_td.kernels.draws import uniform
from distributed_td.kernels.jit import inline, kernel
from distributed_td.kernels.machine import prefetch
from distributed_td.kernels.returns import EPISODES, ReturnLog, log_return
from distributed_td.kernels.rules import (
    Rates,
    Tables,
    double_q,
    expected_value,
    horizon_of,
    move,
    q_learning,
)
from distributed_td.kernels.stepping import ENDED, FAILED, PAUSE, TERMINATED, World, reset, step

Q_LEARNING, DOUBLE_Q, SARSA, EXPECTED_SARSA = range(4)  # bootstraps
ONE_STEP, WINDOW, TRACES = range(3)  # ways to pass credit back
NONE = -1  # no state between episodes; no action until one is chosen

# All that the loop carries from one call to the next, so that where calls end changes nothing.
PROGRESS = np.dtype(
    [(name, "i8") for name in ("state", "action", "clock", "traces")]
    + [(name, "i8") for name in ("steps", "updates", "terminations", "rewarded")]
    + [(name, "f8") for name in ("episode_return", "epsilon", "horizon")]
)

# The `Best` of a state's row. No ties means that it is not known.
BEST = np.dtype([("value", "f8"), ("action", "i4"), ("ties", "i4"), ("rival", "f8")], align=True)


class Method(NamedTuple):
    rule: int
    credit: int
    n: int  # the window's length; Monte Carlo's is endless
    trace_decay: float
    accumulate: bool
    gamma: float
    alpha: float
    longest_horizon: float
    epsilon_decay: float
    epsilon_min: float


class Agent(NamedTuple):
    tables: Tables
    bests: np.ndarray
    weights: np.ndarray  # a fixed behavior's probabilities; no rows if it is ε-greedy
    memory: np.ndarray  # the window or the traces
    seen: np.ndarray  # for first-visit Monte Carlo; otherwise no rows
    returns: ReturnLog
    progress: np.ndarray
    rng: np.ndarray


@kernel
def run_online(agent: Agent, method: Method, world: World, steps: int, episodes: int) -> None:
    """Learn until `steps` or `episodes` in all, or until the env pauses or `memory` is full."""
    if method.rule == Q_LEARNING:  # with constants, the compiler drops the other rules' branches
        _learn(agent, method, np.int64(Q_LEARNING), np.int64(ONE_STEP), world, steps, episodes)
    elif method.rule == DOUBLE_Q:
        _learn(agent, method, np.int64(DOUBLE_Q), np.int64(ONE_STEP), world, steps, episodes)
    else:
        _learn(agent, method, method.rule, method.credit, world, steps, episodes)


@inline
def _learn(
    agent: Agent, method: Method, rule: int, credit: int, world: World, steps: int, episodes: int
) -> None:
    remember = credit != TRACES and not world.callback  # traces and masks change many rows
    tables, memory, at = agent.tables, agent.memory, agent.progress[0]
    state, action, clock, episode_return = at.state, at.action, at.clock, at.episode_return
    rates = Rates(method.gamma, method.alpha, at.horizon)
    epsilon, taken, updates, rewarded, flags = at.epsilon, at.steps, at.updates, at.rewarded, 0

    while taken < steps and not flags & PAUSE:
        if state == NONE:
            if agent.returns.counters[EPISODES] >= episodes:
                break
            first, flags = reset(world, tables.legal)
            if flags & FAILED:
                break
            state, action, clock, episode_return, at.traces = first, NONE, 0, 0.0, 0
        remembered = at.traces if credit == TRACES else min(clock, method.n - 1)
        if credit != ONE_STEP and remembered == len(memory):
            break
        if action == NONE:
            action = _behave(agent, rule, state, _best(agent, rule, state, remember), epsilon)

        next_state, reward, flags = step(world, tables.legal, state, action, clock + 1)
        if flags & FAILED:
            break
        prefetch(world.offsets, next_state * world.num_actions)
        taken, clock, episode_return = taken + 1, clock + 1, episode_return + reward
        rewarded |= reward != 0.0
        terminated = flags & TERMINATED != 0

        bootstrap, next_action = 0.0, NONE
        if not terminated:
            best = _best(agent, rule, next_state, remember)
            if rule == SARSA:
                next_action = _behave(agent, rule, next_state, best, epsilon)
                bootstrap = tables.q[np.uint64(next_state), np.uint64(next_action)]
            elif rule == EXPECTED_SARSA:
                bootstrap = expected_value(tables, agent.weights, next_state, best, epsilon)
            else:
                bootstrap = best.value

        target, before = reward + rates.gamma * bootstrap, _worth(tables, rule, state, action)
        if credit == WINDOW:
            entry = step_at(memory, clock - 1)
            entry.state, entry.action, entry.value = state, action, reward
            if flags & ENDED:
                first = max(0, clock - method.n)
                updates += window_flush(tables, memory, first, clock, bootstrap, rates, agent.seen)
                for time in range(first, clock):
                    agent.bests[np.uint64(step_at(memory, time).state)].ties = 0
            elif clock >= method.n:
                oldest = step_at(memory, clock - method.n)
                before = _worth(tables, rule, oldest.state, oldest.action)
                window_step(tables, memory, clock - method.n, clock, bootstrap, rates)
                _revise_best(agent, rule, oldest.state, oldest.action, before)
                updates += 1
        elif credit == TRACES:
            decay, add = method.trace_decay, method.accumulate
            at.traces = trace_step(
                tables, memory, at.traces, state, action, target, rates, decay, add
            )
        elif rule == Q_LEARNING:
            q_learning(tables, state, action, reward, bootstrap, rates)
        elif rule == DOUBLE_Q:
            twin = uniform(agent.rng) < 0.5
            double_q(tables, twin, state, action, reward, next_state, terminated, rates, agent.rng)
        else:
            move(tables.q, tables.visits, state, action, target, rates)
        updates += credit != WINDOW

        if credit == ONE_STEP:
            _revise_best(agent, rule, state, action, before)
        state, action = next_state, next_action
        if flags & ENDED:
            log_return(agent.returns, episode_return)
            state, epsilon = NONE, max(method.epsilon_min, epsilon * method.epsilon_decay)
            at.terminations += terminated
            horizon = horizon_of(method.longest_horizon, taken, at.terminations)
            rates = Rates(method.gamma, method.alpha, horizon)

    at.state, at.action, at.clock, at.episode_return = state, action, clock, episode_return
    at.epsilon, at.horizon, at.rewarded = epsilon, rates.horizon, rewarded
    at.steps, at.updates = taken, updates


@inline
def _worth(tables: Tables, rule: int, state: int, action: int) -> float:
    """What the agent ranks its actions by."""
    pair = np.uint64(state), np.uint64(action)
    return tables.q[pair] + tables.twin_q[pair] if rule == DOUBLE_Q else tables.q[pair]


@inline
def _best(agent: Agent, rule: int, state: int, remember: bool) -> Best:
    tables, known = agent.tables, agent.bests[np.uint64(state)]
    if not (remember and known.ties):
        if rule == DOUBLE_Q:
            best = best_of(tables.q, tables.twin_q, tables.legal, state)
        else:
            best = best_of(tables.q, None, tables.legal, state)
        known.value, known.action, known.ties, known.rival = best
    return Best(known.value, np.int64(known.action), np.int64(known.ties), known.rival)


@inline
def _revise_best(agent: Agent, rule: int, state: int, action: int, before: float) -> None:
    """Few updates change which action is best. The rest need no pass over the row, and the
    processor can go on to the next action without waiting for their arithmetic."""
    known, now = agent.bests[np.uint64(state)], _worth(agent.tables, rule, state, action)
    if action == known.action and known.ties == 1 and now > known.rival:
        known.value = now
    elif max(before, now) < known.value:
        known.rival = max(known.rival, now)
    elif now != before:
        known.ties = 0


@inline
def _behave(agent: Agent, rule: int, state: int, best: Best, epsilon: float) -> int:
    """With probability ε any legal action; otherwise the fixed behavior's, or a greedy one."""
    tables, rng = agent.tables, agent.rng
    if uniform(rng) < epsilon:
        return random_action(tables.legal, state, tables.q.shape[1], rng)
    if len(agent.weights):
        return weighted_action(agent.weights, tables.legal, state, rng)
    if rule == DOUBLE_Q:
        return greedy_action(tables.q, tables.twin_q, tables.legal, state, best, rng)
    return greedy_action(tables.q, None, tables.legal, state, best, rng)
