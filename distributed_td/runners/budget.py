"""When a run ends."""

import math
from typing import NamedTuple

from distributed_td.envs.problem import Problem
from distributed_td.runners.session import ENDLESS, Progress
from distributed_td.settings import Settings

BUDGETS = ("steps", "episodes", "seconds", "target_gap")

# A run that waits for convergence or for a gap gives up at these.
_MOST_SECONDS = 600.0
_MOST_STEPS = {True: 2**28, False: 2**22}  # compiled or not
_MOST_STEPS_PER_PAIR = 1000


class Budget(NamedTuple):
    steps: int = ENDLESS
    episodes: int = ENDLESS
    seconds: float = math.inf
    until_converged: bool = False
    giving_up: bool = False  # the limits are ours, not the user's
    first_episode: int = ENDLESS  # steps after which it gives up if no episode has ended

    def reached(self, progress: Progress, seconds: float) -> str | None:
        for name, used in (("steps", progress.steps), ("episodes", progress.episodes)):
            if used >= getattr(self, name):
                return "limit" if self.giving_up else name
        if seconds >= self.seconds:
            return "limit" if self.giving_up else "seconds"
        return "limit" if progress.steps >= self.first_episode and not progress.episodes else None


def budget_of(problem: Problem, settings: Settings, serving: bool) -> Budget:
    if serving or settings.steps or settings.episodes or settings.seconds:
        only_episodes = not (serving or settings.steps or settings.seconds)
        return Budget(
            settings.steps or ENDLESS,
            settings.episodes or ENDLESS,
            settings.seconds or math.inf,
            first_episode=_MOST_STEPS[problem.compiled] if only_episodes else ENDLESS,
        )
    steps = _MOST_STEPS[problem.compiled]
    if problem.compiled:
        steps = max(steps, _MOST_STEPS_PER_PAIR * problem.states.size * problem.actions.size)
    return Budget(steps, ENDLESS, _MOST_SECONDS, settings.target_gap is None, giving_up=True)
