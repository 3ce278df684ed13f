"""Action masks in each of their forms, in training and in `act`."""

import gymnasium as gym
import numpy as np
import pytest

import distributed_td as dtd
from tests.learning.worlds import LOCKSTEP


class Masked(gym.Env):
    """One state, with one of `masks`. An episode is one step, which pays the action's sum."""

    observation_space = gym.spaces.Discrete(1)

    def __init__(self, actions, *masks):
        self.action_space, self.masks = actions, masks

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {"action_mask": self.masks[self.np_random.integers(len(self.masks))]}

    def step(self, action):
        return 0, float(np.sum(action)), True, False, {}


@pytest.mark.parametrize("form", [list, np.int8, np.float32, np.bool_])
def test_one_mask_for_each_dimension(form):
    env = Masked(gym.spaces.MultiDiscrete([3, 2]), (form([1, 1, 0]), form([1, 1])))
    policy = dtd.train(env, steps=300).policy
    assert policy.act(0).tolist() == [1, 1]
    assert policy.act(0, (form([1, 0, 0]), form([0, 1]))).tolist() == [0, 1]


@pytest.mark.parametrize("mask", [[0, -np.inf, 0], np.arange(3), [1, 1], [0, 0, 0], "yes", 1])
def test_what_is_no_mask_is_refused(mask):
    with pytest.raises(dtd.InputError, match="3 entries of 0 or 1"):
        dtd.train(Masked(gym.spaces.Discrete(3), mask), steps=10)
    with pytest.raises(dtd.InputError, match="mask"):
        dtd.train(Masked(gym.spaces.Discrete(3), [1, 1, 1]), steps=10).policy.act(0, mask)


@pytest.mark.parametrize("mode", [{}, LOCKSTEP], ids=["alone", "actors"])
def test_a_mask_that_varies_within_a_state_is_reported_and_still_obeyed(mode):
    env = Masked(gym.spaces.Discrete(3), [1, 0, 1], [1, 1, 0])
    for run in dtd.train(env, steps=500, seeds=4, **mode):
        assert [run.policy.act(0, mask) for mask in env.masks] == [2, 1]
        assert "not always the same in 1 states" in run.summary["warnings"][-1]
