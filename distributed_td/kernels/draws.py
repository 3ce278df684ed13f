"""Random numbers for kernels: SplitMix64, whose whole state is one word that a checkpoint holds."""

import math

import numpy as np

from distributed_td.kernels.jit import inline


def stream(seed: int, *key: int) -> np.ndarray:
    """The state of a generator. Different seeds or keys give unrelated streams."""
    return np.random.SeedSequence(seed, spawn_key=key).generate_state(1, np.uint64)


@inline
def scramble(word: int) -> int:
    """64 well-mixed bits from a counter."""
    z = np.uint64(word) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def uniform(rng: np.ndarray) -> float:
    """A number in [0, 1)."""
    rng[0] += np.uint64(1)
    return np.int64(scramble(rng[0]) >> np.uint64(11)) * 2.0**-53


@inline
def below(rng: np.ndarray, count: int) -> int:
    """One of 0, ..., count − 1."""
    return int(uniform(rng) * count)


@inline
def normal(rng: np.ndarray) -> float:
    """A standard normal number, by the Box–Muller transform."""
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(rng)))
    return radius * math.cos(2.0 * math.pi * uniform(rng))
