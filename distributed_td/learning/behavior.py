"""Behavior policies that do not follow the table, and how much each agent explores."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from distributed_td.envs.problem import Problem
from distributed_td.errors import InputError
from distributed_td.learning.tables import first_rows
from distributed_td.policy import Policy
from distributed_td.settings import Settings

_ROUNDING = 0.011  # allows 0.33, 0.33, 0.33


@dataclass(frozen=True)
class Fixed:
    """A fixed behavior: a table of probabilities, a function, or else uniform."""

    weights: np.ndarray | None = None
    function: Callable[[Any, Any], Any] | None = None  # of the observation and its mask or None

    @property
    def uniform(self) -> bool:
        return self.weights is None and self.function is None


def following(policy: Policy, problem: Problem) -> Fixed:
    """The behavior that plays a policy, and acts at random where that has no answer."""
    anything = np.full(problem.actions.size, 1 / problem.actions.size)

    def play(observation: Any, mask: Any) -> Any:
        return policy.act(observation, mask) if policy.knows(observation) else anything

    return Fixed(function=play)


def new_weights(behavior: Fixed | None, problem: Problem) -> np.ndarray:
    """The table that kernels act from. For a function, `fill_weights` writes it as states come."""
    if behavior is not None and behavior.weights is not None:
        return np.array(behavior.weights, np.float64, order="C")
    asks = behavior is not None and behavior.function is not None
    return np.zeros((first_rows(problem) if asks else 0, problem.actions.size))


def fill_weights(
    behavior: Fixed, problem: Problem, weights: np.ndarray, observation: Any, mask: Any
) -> None:
    """Ask the behavior's function, which answers with an action or with each one's probability."""
    assert behavior.function is not None
    answer = behavior.function(observation, mask)
    if np.shape(answer) == weights.shape and abs(np.sum(answer) - 1) < _ROUNDING:
        weights[:] = answer
        if weights.min() < 0:
            raise InputError(f"{answer} are not probabilities")
    else:
        weights[:] = 0
        weights[problem.actions.find(answer)] = 1
    if mask is not None and not weights[mask].any():
        raise InputError(f"it chose {answer}, which the action mask forbids in {observation}")


def first_epsilon(settings: Settings, behavior: Fixed | None, actor: int | None = None) -> float:
    """The ε that the single agent, or an actor, starts with."""
    if behavior is not None:
        return 1.0 if behavior.uniform else settings.epsilon or 0.0
    if actor is not None and settings.epsilon_ladder:
        rung = actor % max(settings.actors, 1) / max(settings.actors - 1, 1)
        epsilon = (0.4 if settings.epsilon is None else settings.epsilon) ** (1 + 7 * rung)
    elif settings.epsilon is not None:
        epsilon = settings.epsilon
    elif settings.epsilon_decay < 1:
        epsilon = 1.0
    elif actor is None:
        epsilon = 0.1 if settings.on_policy else 0.3
    else:
        # Golden-ratio steps cover 0.1 to 0.25 evenly, however many actors there are or will be.
        epsilon = round(0.25 * 0.4 ** ((0.25 + 0.618034 * actor) % 1), 3)
    return max(epsilon, settings.epsilon_min)


def epsilon_decay(settings: Settings, behavior: Fixed | None) -> tuple[float, float]:
    """The factor per episode and the floor. A fixed behavior stays fixed."""
    return (1.0, 0.0) if behavior else (settings.epsilon_decay, settings.epsilon_min)
