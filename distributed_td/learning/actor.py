"""An actor: its own environment, its own ε and its own random streams. It knows nothing of Ray."""

import functools
import time
from typing import Any, NamedTuple

import numpy as np

from distributed_td.encoding import AsMet
from distributed_td.envs.problem import Problem
from distributed_td.envs.stepper import PythonStepper, make_stepper
from distributed_td.kernels.acting import LANE, Behavior, run_actor
from distributed_td.kernels.draws import stream
from distributed_td.learning.behavior import Fixed, epsilon_decay, fill_weights, new_weights
from distributed_td.learning.tables import first_rows, new_legal, resized, rows_for
from distributed_td.settings import Settings
from distributed_td.transitions import TRANSITION, frozen

_LANES = 16
_LANES_FROM = 2**18  # outcomes; a smaller model stays in the processor's cache
_ALL_TIED = 0xFF


class Role(NamedTuple):
    """What sets one actor apart."""

    id: int
    life: tuple[int, ...]  # differs for every actor that has ever had this id
    epsilon: float


class Order(NamedTuple):
    """A request for one chunk."""

    steps: int
    seconds: float  # a Python env stops short after this long
    version: int = 0
    marks: np.ndarray | None = None  # that version of the greedy policy, if the actor lacks it
    keys: np.ndarray | None = None  # states that the learner has given rows since the last order
    episodes: int = 2**62  # stop short after this many


class Chunk(NamedTuple):
    transitions: np.ndarray
    returns: np.ndarray  # of the episodes that ended in it
    version: int  # of the policy that made it
    epsilon: float
    met: tuple[np.ndarray, np.ndarray] | None  # if indexed as met: the actor's rows, their keys
    masks: tuple[np.ndarray, np.ndarray] | None  # the actor's rows and their action masks


class Actor:
    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        role: Role,
        fixed: Fixed | None = None,
        interleave: bool = True,
    ) -> None:
        """Unless `interleave` is off, a large model is played in several episodes at once."""
        self.problem = problem
        self.stepper = make_stepper(problem, stream(settings.seed, 3, role.id, *role.life))
        if isinstance(self.stepper, PythonStepper) and fixed and fixed.function:
            self.stepper.watcher = functools.partial(self._ask_behavior, fixed)
        marks = np.full((first_rows(problem), -(-problem.actions.size // 8)), _ALL_TIED, np.uint8)
        self.behavior = Behavior(
            frozen(marks),
            new_weights(fixed, problem),
            new_legal(problem),
            np.array([role.epsilon]),
            *epsilon_decay(settings, fixed),
            stream(settings.seed, 2, role.id, *role.life),
        )
        large = interleave and len(self.stepper.world.outcomes) >= _LANES_FROM
        self.lanes = np.zeros(_LANES if large else 1, LANE)
        self._own_rows = np.zeros(0, np.int32)  # the row here of each of the learner's
        self._returns = np.empty(2**16)
        self.collect(Order(0, 0.0))  # loads the machine code

    def collect(self, order: Order) -> Chunk:
        """Take up to `order.steps` steps, and at least one."""
        self._adopt(order)
        deadline = time.monotonic() + order.seconds
        out, count, returns, left = np.empty(order.steps, TRANSITION), 0, [], order.episodes
        while True:
            self._make_room()
            self.stepper.begin(deadline, len(self.behavior.marks))
            taken, ended = run_actor(
                self.behavior, self.stepper.world, self.lanes, out[count:], self._returns[:left]
            )
            self.stepper.end()
            count, left = count + taken, left - ended
            returns.append(self._returns[:ended].copy())
            late = not self.problem.compiled and time.monotonic() >= deadline
            if count == order.steps or not left or late:
                break
        out = out[:count]
        epsilon = float(self.behavior.epsilon[0])
        return Chunk(
            out, np.concatenate(returns), order.version, epsilon, self._met(out), self._masks(out)
        )

    def state(self) -> dict[str, Any]:
        """All that an actor on a compiled env needs to go on as if it had never stopped."""
        return {"lanes": self.lanes, "rng": self.behavior.rng, "env_rng": self.stepper.world.rng}

    def restore(self, state: dict[str, Any]) -> None:
        for name, array in self.state().items():
            array[:] = state[name]

    def close(self) -> None:
        self.stepper.close()

    def _adopt(self, order: Order) -> None:
        states, marks = self.problem.states, order.marks
        if isinstance(states, AsMet):
            if order.keys is not None:
                self._own_rows = np.concatenate([self._own_rows, states.add_keys(order.keys)])
            if marks is not None:
                self._make_room()
                shared, marks = marks, self.behavior.marks.copy()
                marks[self._own_rows[: len(shared)]] = shared
        if marks is not None:
            self.behavior = self.behavior._replace(marks=frozen(marks))

    def _make_room(self) -> None:
        if isinstance(self.problem.states, AsMet):
            old = self.behavior
            rows = rows_for(self.problem.states.size, len(old.marks))
            self.behavior = old._replace(
                marks=frozen(resized(old.marks, rows, _ALL_TIED)),
                weights=resized(old.weights, rows),
                legal=resized(old.legal, rows, True),
            )

    def _met(self, out: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        if not isinstance(self.problem.states, AsMet):
            return None
        rows = np.union1d(out["state"], out["next_state"])
        return rows, self.problem.states.keys(rows.tolist())

    def _masks(self, out: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        if not (isinstance(self.stepper, PythonStepper) and self.stepper.saw_masks):
            return None
        rows = np.union1d(out["state"], out["next_state"][~out["terminated"]])
        return rows, self.behavior.legal[rows]

    def _ask_behavior(self, fixed: Fixed, row: int, observation: Any, mask: Any) -> None:
        fill_weights(fixed, self.problem, self.behavior.weights[row], observation, mask)
