"""How near optimal the defaults for 4 actors come on a small budget, without action masks."""

import statistics
from typing import Any

from gymnasium.envs.toy_text.frozen_lake import generate_random_map

import distributed_td as dtd
from bench.harness import check

CASES: dict[str, tuple[str, dict[str, Any], int]] = {
    "Taxi": ("Taxi-v4", {}, 30_000),
    "FrozenLake8x8": ("FrozenLake8x8-v1", {}, 150_000),
    "rainy Taxi": ("Taxi-v4", {"is_rainy": True}, 500_000),
    "slippery cliff": ("CliffWalkingSlippery-v1", {}, 100_000),
    "random 16×16 lakes": ("FrozenLake-v1", {"max_episode_steps": 1000}, 3_000_000),
    "FrozenLake, rewards × 1e-6": ("FrozenLake-v1", {"reward_schedule": (1e-6, 0, 0)}, 50_000),
    "Inventory": ("dtd/Inventory-v0", {}, 100_000),
    "Maze": ("dtd/Maze-v0", {}, 50_000),
    "Garnet": ("dtd/Garnet-v0", {}, 100_000),
}


def _measure(engine: str, seeds: int) -> None:
    for label, (env, args, steps) in CASES.items():
        gaps = []
        for seed in range(seeds):
            lake = {"desc": generate_random_map(16, 0.9, seed)} if "lakes" in label else {}
            options = {"actors": 4, "engine": engine, "action_mask": False, "measurements": 0}
            run = dtd.train(env, env_args=args | lake, steps=steps, seed=seed, **options)
            gaps.append(run.summary["gap"])
        median = statistics.median(gaps)
        print(f"  {label}, {steps:,} steps: median gap {median:.2%}, worst {max(gaps):.2%}")
        check(
            f"{label}: share of {seeds} seeds within 1%",
            sum(gap <= 0.01 for gap in gaps) / seeds,
            0.8,
        )


def in_lockstep() -> None:
    _measure("lockstep", 20)


def on_ray() -> None:
    with dtd.ray_cluster():
        _measure("ray", 5)
