"""QuantEcon's sparse DiscreteDP, by modified policy iteration at its best number of sweeps.

Its value iteration needs thousands of sweeps here, and its policy iteration a sparse LU that
fills in; both are far slower.
"""

import time

import numpy as np
from quantecon.markov import DiscreteDP
from scipy.sparse import csr_matrix


def solve(path: str, value: float) -> float:
    tables = np.load(path)
    states, actions, width = tables["after"].shape
    chances = np.diff(tables["cumulative"].astype(float), prepend=0)
    rows = np.repeat(np.arange(states * actions), width)
    matrix = csr_matrix(
        (chances.ravel(), (rows, tables["after"].ravel())), (states * actions, states)
    )
    rewards = (chances * tables["reward"]).sum(axis=2).ravel()
    problem = DiscreteDP(rewards, matrix, 0.99, *np.divmod(np.arange(states * actions), actions))
    times = []
    for sweeps in (10, 20, 50) * 3:
        began = time.perf_counter()
        result = problem.solve("modified_policy_iteration", epsilon=1e-9 * value, k=sweeps)
        times.append(time.perf_counter() - began)
        assert abs(result.v[tables["starts"]].mean() / value - 1) < 1e-8
    return min(times)
