"""Small models, and plain dense arithmetic to check the planner against."""

import gymnasium as gym
import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from distributed_td.envs.model import Model

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=120)


def toy_text(name, **args):
    env = gym.make(name, **args)
    base = env.unwrapped
    return Model(base.P, start=base.initial_state_distrib, time_limit=env.spec.max_episode_steps)


def dense(model):
    """Probabilities [state, action, next_state] of going on, and mean rewards [state, action]."""
    p, r = np.zeros((*model.shape, model.num_states)), np.zeros(model.shape)
    for pair, place in enumerate(np.ndindex(model.shape)):
        below = 0.0
        outcomes = model.outcomes[model.offsets[pair] : model.offsets[pair + 1]]
        for cumulative, reward, successor in outcomes.tolist():
            r[place] += (cumulative - below) * reward
            if successor >= 0:
                p[place][successor] += cumulative - below
            below = cumulative
    return p, r


def legal(model):
    return np.ones(model.shape, bool) if model.mask is None else model.mask


def soft(model, choice, epsilon=0.0):
    spread = legal(model) / legal(model).sum(axis=1, keepdims=True)
    return (1 - epsilon) * np.eye(model.num_actions)[list(choice)] + epsilon * spread


def dense_chain(model, probabilities):
    p, r = dense(model)
    return np.einsum("sa,sat->st", probabilities, p), (probabilities * r).sum(axis=1)


def dense_values(model, gamma, probabilities):
    p, r = dense_chain(model, probabilities)
    return np.linalg.solve(np.eye(len(r)) - gamma * p, r)


def assert_close(actual, expected, share=1e-9):
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * scale)


@st.composite
def small_models(draw, scale=1.0):
    """Up to 4 states and 3 actions, rich in ties, loops, masks and rewards of 0."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = rng.integers(1, 5), rng.integers(1, 4)
    state, action, _ = np.indices((*shape, 2))
    first = rng.choice([1, 1, 0.5, 0.25], shape)
    mask = rng.random(shape) < 0.8
    mask[:, 0] |= ~mask.any(axis=1)
    return Model.from_outcomes(
        shape,
        state,
        action,
        np.stack([first, 1 - first], axis=-1),
        rng.integers(shape[0], size=state.shape),
        scale * rng.choice([0, 0, 0, -1, -1, -2, 1], state.shape),
        rng.random(state.shape) < rng.choice([0, 0.2, 0.5]),
        mask=mask,
    )
