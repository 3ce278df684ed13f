"""bettermdptools' Q-learning with its default schedule."""

import time
from typing import Any

import gymnasium as gym
from bettermdptools.algorithms.rl import RL


class Counting(gym.Wrapper):
    steps = 0

    def step(self, action: int) -> Any:
        self.steps += 1
        return self.env.step(action)


def defaults(name: str) -> dict[str, Any]:
    env, began = Counting(gym.make(name)), time.perf_counter()
    q = RL(env).q_learning(seed=0)[0]
    spent = time.perf_counter() - began
    return {"choice": q.argmax(axis=1).tolist(), "steps": env.steps, "seconds": spent}
