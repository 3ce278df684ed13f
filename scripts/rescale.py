"""Scales one run from 2 to 16 to 1 actors on a simulator that waits, and measures its throughput.

.venv/bin/python scripts/rescale.py
"""

import sys
import time

from drills.rig import Job, Status, report, rigged
from drills.taxi import WAITING

from distributed_td.service import client

ACTORS, STEP_SECONDS, WINDOW = (2, 16, 1), 0.005, 5.0


class Pauses:
    """Watches the statuses of a run for the longest time in which it counted no step."""

    def __init__(self) -> None:
        self.longest, self._steps, self._since = 0.0, -1, time.monotonic()

    def see(self, status: Status) -> bool:
        self.longest = max(self.longest, time.monotonic() - self._since)
        if status["steps"] > self._steps:
            self._steps, self._since = status["steps"], time.monotonic()
        return True


def phase(job: Job, actors: int) -> tuple[float, float, float]:
    """Seconds until that many actors are there, the longest pause meanwhile, and their rate."""
    began, pauses = time.monotonic(), Pauses()
    client.scale(job.run, actors)
    job.status_when(lambda now: pauses.see(now) and len(now["workers"]) == actors, "the actors")
    took, first = time.monotonic() - began, job.working(actors)
    last = job.status_when(lambda now: now["seconds"] >= first["seconds"] + WINDOW, "a window")
    rate = (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])
    return took, pauses.longest, rate


def main() -> int:
    with rigged() as rig:
        job = rig.dtd(
            "serve", WAITING, "--env-arg", f"seconds={STEP_SECONDS}",
            "--actors", ACTORS[0], "--out", "run",
        )  # fmt: skip
        job.status_when(lambda status: status["steps"] > 2000, "the first, small chunks to pass")
        phases = [phase(job, actors) for actors in ACTORS]
        client.stop(job.run)
        restarts = job.answer()["actor_restarts"]
    print("actors  steps/s  per actor  seconds to scale  longest pause")
    for actors, (took, pause, rate) in zip(ACTORS, phases, strict=True):
        print(f"{actors:6} {rate:8.0f} {rate / actors:10.0f} {took:17.1f} {pause:14.1f}")
    each = [rate / actors for actors, (_, _, rate) in zip(ACTORS, phases, strict=True)]
    return report(
        {
            "throughput follows the number of actors to within 15%": min(each) >= 0.85 * max(each),
            "no actor was lost": restarts == 0,
        }
    )


if __name__ == "__main__":
    sys.exit(main())
