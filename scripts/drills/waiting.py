"""Taxi as a simulator that waits, so that a run lasts as long on any machine."""

import time
from pathlib import Path
from typing import Any

import gymnasium as gym


class Waiting(gym.Wrapper):
    """Each step takes `seconds`, until the file `hurry` appears."""

    def __init__(self, seconds: float = 0.001, hurry: str | None = None) -> None:
        super().__init__(gym.make("Taxi-v4"))
        self.seconds, self.hurry = seconds, hurry

    def step(self, action: Any) -> Any:
        if self.seconds:
            time.sleep(self.seconds)
            if self.hurry and Path(self.hurry).exists():
                self.seconds = 0.0
        return self.env.step(action)
