"""The ways of giving a Model, and what it refuses."""

import copy
import pickle

import numpy as np
import pytest
from scipy import sparse

from distributed_td.envs.model import Model
from distributed_td.errors import InputError

P = np.array([[[0.25, 0.75], [1, 0]], [[0, 1], [0.5, 0.5]]])
R = np.array([[1.0, 2], [3, 4]])
OUTCOMES = [(0.25, 1, 0), (1, 1, ~1), (1, 2, 0), (1, 3, ~1), (0.5, 4, 0), (1, 4, ~1)]
TABLE = [[[(P[s, a, t], t, R[s, a], t == 1) for t in range(2)] for a in range(2)] for s in range(2)]
STATE, ACTION, AFTER = np.indices(P.shape)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Model(P, R, [False, True]),
        lambda: Model(P.tolist(), R[STATE, ACTION], AFTER == 1),
        lambda: Model([sparse.csr_array(P[:, a]) for a in range(2)], R, [0, 1]),
        lambda: Model(sparse.csr_array(P.reshape(4, 2)), R, [0, 1]),
        lambda: Model(TABLE),
        lambda: Model({s: dict(enumerate(TABLE[s])) for s in (1, 0)}),
        lambda: Model.from_outcomes((2, 2), STATE, ACTION, P, AFTER, R[..., None], AFTER == 1),
    ],
)
def test_every_form_gives_the_same_model(make):
    model = make()
    assert model.shape == (2, 2)
    assert model.offsets.tolist() == [0, 2, 3, 4, 6]
    assert model.outcomes.tolist() == OUTCOMES
    assert (model.mask, model.reward_noise, model.time_limit, model.grid) == (None,) * 4


def test_outcomes_with_one_next_state_stay_apart():
    model = Model([[[(0.5, 0, -1, False), (0, 0, np.nan, False), (0.5, 0, -100, False)]]])
    assert model.outcomes.tolist() == [(0.5, -1, 0), (1, -100, 0)]


def test_float32_probabilities_end_at_exactly_1():
    model = Model(np.full((3, 1, 3), 1 / 3, np.float32), np.zeros((3, 1)))
    assert model.outcomes["cumulative"][2::3].tolist() == [1, 1, 1]


def test_start():
    assert Model(P, R, start=np.int64(1)).start_states.tolist() == [1]
    spread = Model(P, R, start=[0.25, 0.75])
    assert spread.start_probabilities.tolist() == [0.25, 0.75]
    assert Model(P, R, start=[0, 1]).start_states.tolist() == [1]


def test_a_terminal_state_needs_no_outcomes():
    model = Model(P * [[[1]], [[0]]], R, [False, True])
    assert model.mask.tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize(
    "clone", [lambda m: m, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_arrays_are_read_only_and_not_the_callers(clone):
    mask = np.ones((2, 2), bool)
    model = clone(Model(P, R, mask=mask, reward_noise=R, time_limit=1e3))
    mask[:] = False
    arrays = [value for value in vars(model).values() if isinstance(value, np.ndarray)]
    assert len(arrays) == 6
    assert not any(array.flags.writeable for array in arrays)
    assert model.mask.all()
    assert repr(model.time_limit) == "1000"


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((P,), {}, "rewards are missing"),
        (([],), {}, "the table is empty"),
        (([[[(1, 0, 0)]]],), {}, "Cannot read the model"),
        ((P[:, :, :1], R), {}, r"shape \(2, 2, 1\), not \(states, actions, states\)"),
        ((P, R[0]), {}, r"rewards has shape \(2,\)"),
        ((P, R, [True]), {}, r"terminated has shape \(1,\)"),
        ((sparse.eye_array(3, 2), R), {}, r"not \(states \* actions, states\)"),
        (([sparse.eye_array(2), sparse.eye_array(3)], R), {}, "all of one size"),
        ((P / 2, R), {}, "sum to 0.5, not 1"),
        ((-P, R), {}, "Action 0 in state 0 has the probability -0.25"),
        ((P, R * [1, np.inf]), {}, "Action 1 in state 0 has the reward inf"),
        (([[[(1, 3, 0, False)]]],), {}, "the next state 3"),
        ((P * [[[1]], [[0]]], R), {}, "Action 0 in state 1 has no outcomes"),
        ((P, R), {"mask": [[1, 1], [0, 0]]}, "State 1 has no legal action"),
        ((P, R), {"mask": [1, 1]}, "mask must be"),
        ((P, R), {"mask": [[1], [1, 1]]}, "mask must be"),
        ((P, R), {"reward_noise": R * np.nan}, "reward_noise must be finite"),
        *[((P, R), {"start": bad}, "start must be") for bad in (2, -1, "a", None, [0.5, 0.6])],
        *[((P, R), {"time_limit": bad}, "time_limit is") for bad in (0, 2.5, "9")],
    ],
)
def test_bad_input(args, options, message):
    with pytest.raises(InputError, match=message):
        Model(*args, **options)
