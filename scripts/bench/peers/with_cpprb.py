"""cpprb's uniform sampling, from a full buffer of 1M in batches of 4,096."""

import time

import numpy as np
from cpprb import ReplayBuffer


def sample() -> float:
    kinds = {"s": np.int32, "a": np.int16, "r": np.float32, "s2": np.int32, "done": np.uint8}
    buffer = ReplayBuffer(10**6, {name: {"dtype": kind} for name, kind in kinds.items()})
    buffer.add(**{name: np.ones(10**6, kind) for name, kind in kinds.items()})
    began = time.perf_counter()
    for _ in range(2000):
        buffer.sample(4096)
    return 2000 * 4096 / (time.perf_counter() - began)
