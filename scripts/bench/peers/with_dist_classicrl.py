"""dist-classicrl's Q-learning, at the better of one env and a vector of sixteen."""

import time

import gymnasium as gym
from dist_classicrl.algorithms.base_algorithms.q_learning_optimal import OptimalQLearningBase
from dist_classicrl.algorithms.runtime.single_thread_runtime import SingleThreadQLearning
from dist_classicrl.schedules.constant_schedule import ConstantSchedule


def rate(name: str, steps: int) -> float:
    rates = []
    for width in (1, 16):
        env = gym.vector.SyncVectorEnv([lambda: gym.make(name)] * width, autoreset_mode="SameStep")
        table = OptimalQLearningBase(
            env.single_observation_space.n, env.single_action_space.n, 0.99
        )
        agent = SingleThreadQLearning(table, ConstantSchedule(0.1), ConstantSchedule(0.1))
        began = time.perf_counter()
        agent.run_steps(steps // width, env)
        rates.append(steps / (time.perf_counter() - began))
    return max(rates)
