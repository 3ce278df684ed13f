"""Undiscounted returns within a time limit."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distributed_td.envs.model import Model
from distributed_td.envs.worlds import garnet
from distributed_td.planning import exact, horizon
from tests.planning.mdps import dense_chain, seeded, small_models, soft, toy_text


def first_action(model):
    return exact.mean_return(model, np.zeros(model.num_states, np.int32))


def stepwise(model, limit):
    p, r = dense_chain(model, soft(model, [0] * model.num_states))
    v = np.zeros(len(r))
    for _ in range(limit):
        v = r + p @ v
    return exact.start_value(model, v), p


@seeded
@given(small_models(), st.sampled_from([1, 2, 7, 100, 1001]))
def test_agrees_with_backward_induction(model, limit):
    model.time_limit = limit
    expected, p = stepwise(model, limit)
    endless = np.linalg.matrix_power(p, 2**16)[0].sum()
    assert first_action(model) == pytest.approx((expected, endless), abs=1e-8)


def test_a_continuing_model():
    model = garnet(states=300)
    assert first_action(model) == pytest.approx((stepwise(model, 1000)[0], 1), rel=1e-9)


def test_without_a_limit_only_an_ending_policy_has_a_return():
    model = toy_text("CliffWalking-v1")
    assert exact.mean_return(model, exact.optimal(model, 0.99).choice) == (-13, 0)
    assert first_action(model) == (None, 1)
    half = Model([[[(0.5, 0, 1, True), (0.5, 1, 0, False)]], [[(1, 1, 0, False)]]])
    assert first_action(half) == (None, 0.5)


def test_a_cycle_is_multiplied_out():
    cycle = [[[(1, (state + 1) % 30, state, False)]] for state in range(30)]
    laps, rest = divmod(10**9, 30)
    expected = laps * sum(range(30)) + sum(range(rest))
    assert first_action(Model(cycle, time_limit=10**9)) == (expected, 1)


def test_mass_that_is_gone_ends_the_count():
    model = Model([[[(0.5, 0, 1, False), (0.5, 0, 1, True)]]], time_limit=10**18)
    assert first_action(model) == pytest.approx((2, 0))


@pytest.mark.parametrize("chance", [2.0**-24, 2.0**-30, 2.0**-40])
def test_a_slow_leak_under_a_huge_limit(chance, monkeypatch):
    monkeypatch.setattr(horizon, "_MOST_WORK", 1e4)
    model = Model([[[(chance, 0, 1, True), (1 - chance, 0, 1, False)]]], time_limit=10**9)
    expected = -math.expm1(10**9 * math.log1p(-chance)) / chance
    assert first_action(model) == pytest.approx((expected, 0), rel=1e-8)
