"""Compiling the kernels of an actor–learner run once, before its processes all want them."""

import numpy as np

from distributed_td.encoding import Range
from distributed_td.envs.model import Model, outcome_dtype
from distributed_td.envs.problem import Problem
from distributed_td.kernels.jit import CACHE, compiling_alone
from distributed_td.learning.actor import Actor, Role
from distributed_td.learning.history import Returns
from distributed_td.learning.learner import Learner, replay_kind
from distributed_td.settings import Settings


def warm_up(problem: Problem, settings: Settings) -> None:
    """Run a one-state stand-in of the same types, unless this machine has done so before."""
    dtype = problem.model.outcomes.dtype if problem.model and problem.compiled else outcome_dtype()
    kind = replay_kind(problem, settings)
    done = CACHE / f"warm-{kind}-{dtype.itemsize}"
    if done.exists():
        return
    with compiling_alone():
        outcomes = np.array([(1, 0, 0)], dtype)
        model = Model.from_compressed((1, 1), np.array([0, 1], np.int32), outcomes)
        stand_in = Problem("", None, Range(1), Range(1), model)
        options = Settings(replay=kind, replay_capacity=1)  # type: ignore[arg-type]
        Actor(stand_in, options, Role(0, (), 0.0))
        Learner(stand_in, options).snapshot()
        Returns(1).extend(np.zeros(0))
        done.touch()
