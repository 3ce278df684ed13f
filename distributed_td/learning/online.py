"""The single agent that acts and learns in one process."""

import functools
import time
from typing import Any

import numpy as np

from distributed_td.encoding import restore_encoding
from distributed_td.envs.problem import Problem
from distributed_td.envs.stepper import PythonStepper, make_stepper
from distributed_td.errors import InputError
from distributed_td.kernels import online
from distributed_td.kernels.credit import MEMORY
from distributed_td.kernels.draws import stream
from distributed_td.kernels.online import BEST, NONE, PROGRESS, Agent, Method, run_online
from distributed_td.learning.behavior import (
    Fixed,
    epsilon_decay,
    fill_weights,
    first_epsilon,
    new_weights,
)
from distributed_td.learning.history import Returns
from distributed_td.learning.tables import (
    Snapshot,
    check_finite,
    fit_tables,
    longest_horizon,
    new_tables,
    resized,
    restored_tables,
    take_snapshot,
)
from distributed_td.settings import Settings

LONGEST_EPISODE = 2**24  # for Monte Carlo, which holds a whole one
_FIRST_CALL = 2**14  # steps; later calls are sized by time
_RULES = {
    "q-learning": online.Q_LEARNING,
    "double-q": online.DOUBLE_Q,
    "sarsa": online.SARSA,
    "expected-sarsa": online.EXPECTED_SARSA,
    "monte-carlo": online.SARSA,  # bootstraps only where a time limit cuts an episode
}


class OnlineAgent:
    """The textbook algorithms. However `run` is called, a seed gives the same table."""

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        behavior: Fixed | None = None,
        saved: dict[str, Any] | None = None,
        epoch: int = 0,
    ) -> None:
        """Start afresh or from a `saved` state. Each `epoch` seeds a Python env differently."""
        self.problem, self.settings, self.behavior = problem, settings, behavior
        self.method = _method(settings, behavior)
        self.returns = Returns(settings.episodes or settings.steps if saved is None else None)
        tables = new_tables(problem, settings)
        first_visits = settings.algorithm == "monte-carlo" and settings.visits == "first"
        self.agent = Agent(
            tables=tables,
            bests=np.zeros(len(tables.q), BEST),
            weights=new_weights(behavior, problem),
            memory=np.zeros(64, MEMORY),
            seen=np.zeros((len(tables.q) * first_visits, problem.actions.size), bool),
            returns=self.returns.log,
            progress=np.zeros(1, PROGRESS),
            rng=stream(settings.seed, 0),
        )
        self.at = self.agent.progress[0]
        self.at["state"], self.at["horizon"] = NONE, self.method.longest_horizon
        self.at["epsilon"] = first_epsilon(settings, behavior)
        env_rng = stream(settings.seed, 1, 0 if problem.compiled else epoch)
        if saved is not None:
            self._restore(saved, env_rng)
        self.stepper = make_stepper(problem, env_rng, self.steps)
        if isinstance(self.stepper, PythonStepper) and behavior and behavior.function:
            self.stepper.watcher = functools.partial(self._ask_behavior, behavior)
        self._call_steps = _FIRST_CALL
        self._make_room()
        run_online(self.agent, self.method, self.stepper.world, 0, 0)  # loads the machine code

    @property
    def steps(self) -> int:
        return int(self.at["steps"])

    def run(self, steps: int, episodes: int, deadline: float) -> None:
        """Learn until `steps` or `episodes` in all, or until about `deadline`."""
        now = time.monotonic()
        while self.steps < steps and self.returns.episodes < episodes:
            self._make_room()
            before, began = self.steps, now
            self.stepper.begin(deadline, len(self.agent.tables.q))
            until = min(steps, before + self._call_steps)
            run_online(self.agent, self.method, self.stepper.world, until, episodes)
            self.stepper.end()
            now = time.monotonic()
            if self.steps - before == self._call_steps and now - began < 0.01:
                self._call_steps *= 2
            if now >= deadline:
                break

    def snapshot(self) -> Snapshot:
        return take_snapshot(self.agent.tables, self.problem, tried_only=self.behavior is not None)

    def state(self) -> dict[str, Any]:
        check_finite(self.agent.tables.q)
        return {
            "states": self.problem.states.state(),
            "tables": self.agent.tables._asdict(),
            "memory": self.agent.memory,
            "returns": self.returns.state(),
            "progress": self.agent.progress,
            "rng": self.agent.rng,
            "env_rng": self.stepper.world.rng,
        }

    def _restore(self, saved: dict[str, Any], env_rng: np.ndarray) -> None:
        self.problem.states = restore_encoding(saved["states"])
        tables = restored_tables(saved["tables"])
        self.agent = self.agent._replace(tables=tables, memory=saved["memory"].astype(MEMORY))
        self.agent.progress[:], self.agent.rng[:] = saved["progress"], saved["rng"]
        self.returns.restore(saved["returns"])
        if self.problem.compiled:
            env_rng[:] = saved["env_rng"]
        else:
            self.at["state"] = NONE  # a Python env's episode cannot be taken up again

    def _make_room(self) -> None:
        agent = self.agent
        tables, memory = fit_tables(agent.tables, self.problem, self.settings), agent.memory
        waiting = min(self.at["clock"], self.method.n - 1)
        if max(waiting, self.at["traces"]) >= len(memory):
            if len(memory) >= LONGEST_EPISODE:
                raise InputError(
                    f"An episode has gone on for {len(memory):,} steps, and this method must "
                    "remember all of it. Give --time-limit."
                )
            memory = resized(memory, 2 * len(memory))
        rows = len(tables.q)
        self.agent = agent._replace(
            tables=tables,
            memory=memory,
            bests=resized(agent.bests, rows),
            weights=resized(agent.weights, rows),
            seen=resized(agent.seen, rows),
        )

    def _ask_behavior(self, behavior: Fixed, row: int, observation: Any, mask: Any) -> None:
        fill_weights(behavior, self.problem, self.agent.weights[row], observation, mask)


def _method(settings: Settings, behavior: Fixed | None) -> Method:
    monte_carlo = settings.algorithm == "monte-carlo"
    credit = online.ONE_STEP
    if monte_carlo or settings.n_step is not None:
        credit = online.WINDOW
    elif settings.trace_decay is not None:
        credit = online.TRACES
    decay, floor = epsilon_decay(settings, behavior)
    return Method(
        rule=_RULES[settings.algorithm],
        credit=credit,
        n=2**62 if monte_carlo else settings.n_step or 1,
        trace_decay=settings.trace_decay or 0.0,
        accumulate=settings.traces == "accumulating",
        gamma=settings.gamma,
        alpha=settings.alpha or 0.0,
        longest_horizon=longest_horizon(settings.gamma),
        epsilon_decay=decay,
        epsilon_min=floor,
    )
