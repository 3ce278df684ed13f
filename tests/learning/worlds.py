"""Small worlds for the tests of learning."""

import gymnasium as gym
import numpy as np

import distributed_td as dtd

LOCKSTEP = {"actors": 2, "engine": "lockstep"}
METHODS = {
    "q-learning": {"algorithm": "q-learning"},
    "double-q": {"algorithm": "double-q"},
    "sarsa": {"algorithm": "sarsa"},
    "expected-sarsa": {"algorithm": "expected-sarsa"},
    "3-step": {"algorithm": "sarsa", "n_step": 3},
    "expected-3-step": {"algorithm": "expected-sarsa", "n_step": 3},
    "first-visit": {"algorithm": "monte-carlo"},
    "every-visit": {"algorithm": "monte-carlo", "visits": "every"},
    "replacing": {"algorithm": "sarsa", "trace_decay": 0.8},
    "accumulating": {"algorithm": "sarsa", "trace_decay": 0.8, "traces": "accumulating"},
}


def random_model(seed, outcomes=2, states=6, actions=3):
    """With masks, terminations, a time limit and real rewards."""
    rng = np.random.default_rng(seed)
    state, action, _ = np.indices((states, actions, outcomes))
    mask = rng.random((states, actions)) < 0.8
    mask[:, 0] |= ~mask.any(axis=1)
    return dtd.Model.from_outcomes(
        (states, actions),
        state,
        action,
        rng.dirichlet(np.ones(outcomes), (states, actions)),
        rng.integers(states, size=state.shape),
        rng.normal(size=state.shape),
        rng.random(state.shape) < 0.15,
        mask=mask,
        time_limit=9,
    )


class Scripted(gym.Env):
    """Plays episodes of (state, reward, terminated, truncated), whatever the action."""

    def __init__(self, *episodes, states=8):
        self.observation_space = gym.spaces.Discrete(states)
        self.action_space = gym.spaces.Discrete(1)
        self.episodes, self.number = episodes, -1

    def reset(self, *, seed=None, options=None):
        self.number += 1
        first, *steps = self.episodes[self.number % len(self.episodes)]
        self.steps = iter(steps)
        return first, {}

    def step(self, action):
        return *next(self.steps), {}


class Matching(gym.Env):
    """Shows one of `observations`, and pays 1 for the action at the same place in `answers`."""

    def __init__(self, observation_space, observations, action_space, answers):
        self.observation_space, self.observations = observation_space, observations
        self.action_space, self.answers = action_space, answers

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.integers(len(self.answers))
        return self.observations[self.place], {}

    def step(self, action):
        assert self.action_space.contains(action)
        right = np.array_equal(action, self.answers[self.place])
        return self.reset()[0], float(right), False, False, {}
