"""Q-learning as a jitted scan, and flashbax's prioritized sampling. Compiling is untimed."""

import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def _rate(items: int, function: Any, *arguments: Any) -> float:
    jax.block_until_ready(function(*arguments))
    began = time.perf_counter()
    jax.block_until_ready(function(*arguments))
    return items / (time.perf_counter() - began)


def scan(path: str, steps: int, seeds: int) -> float:
    tables = np.load(path)
    cumulative, after, reward, ends, starts = (
        jnp.asarray(tables[name]) for name in ("cumulative", "after", "reward", "ends", "starts")
    )
    limit, (states, actions, _) = int(tables["limit"]), after.shape

    def step(carry: Any, draws: Any) -> Any:
        q, state, clock = carry
        row = q[state]
        options = jnp.cumsum((row == row.max()) | (draws[0] < 0.1))
        action = jnp.sum(options <= draws[1] * options[-1])
        outcome = state, action, jnp.sum(cumulative[state, action] <= draws[2])
        target = reward[outcome] + 0.99 * q[after[outcome]].max() * ~ends[outcome]
        q = q.at[state, action].add(0.1 * (target - row[action]))
        over = ends[outcome] | (clock + 1 == limit)
        fresh = starts[(draws[3] * len(starts)).astype(int)]
        return (q, jnp.where(over, fresh, after[outcome]), jnp.where(over, 0, clock + 1)), None

    def learn(key: Any) -> Any:
        def block(carry: Any, key: Any) -> Any:  # drawing in bulk is far faster than step by step
            return jax.lax.scan(step, carry, jax.random.uniform(key, (10_000, 4)))

        start = jnp.zeros((states, actions)), starts[0], 0
        return jax.lax.scan(block, start, jax.random.split(key, steps // 10_000))[0][0]

    key = jax.random.key(0)
    if seeds == 1:
        return _rate(steps, jax.jit(learn), key)
    return _rate(steps * seeds, jax.jit(jax.vmap(learn)), jax.random.split(key, seeds))


def prioritized() -> float:
    import flashbax

    buffer = flashbax.make_prioritised_item_buffer(
        max_length=10**6, min_length=1, sample_batch_size=4096, add_batches=True, device="cpu"
    )
    item = {"state": 0, "action": 0, "reward": 0.0, "next_state": 0, "terminated": False}
    item = jax.tree.map(jnp.asarray, item)
    state, add = buffer.init(item), jax.jit(buffer.add)
    for _ in range(10):
        state = add(state, jax.tree.map(lambda value: jnp.full(10**5, value), item))
    sample, keys = jax.jit(buffer.sample), list(jax.random.split(jax.random.key(0), 300))
    return _rate(4096 * len(keys), lambda: [sample(state, key) for key in keys])
