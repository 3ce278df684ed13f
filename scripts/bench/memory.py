"""The memory of all processes of a Ray run."""

import subprocess
import tempfile
import time
from typing import Any

from bench.harness import DTD, check, family


def _start(folder: str, *options: str) -> subprocess.Popen[bytes]:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([DTD, "train", *options], cwd=folder, **quiet)


def flat() -> None:
    """Each process's resident size after one minute and after five: medians of ten seconds.

    Ray's object store has a fixed size, and counts toward each process that has touched its pages.
    So that part is shown apart from the process's own.
    """
    options = ("Taxi-v4", "--actors", "2", "--seconds", "310")
    with tempfile.TemporaryDirectory() as folder, _start(folder, *options) as process:
        began, readings = time.monotonic(), []
        for minute in (1, 5):
            time.sleep(began + 60 * minute - 5 - time.monotonic())
            samples = [(family(process, _resident), time.sleep(1))[0] for _ in range(11)]
            lasting = [pid for pid in samples[0] if all(pid in each for each in samples)]
            readings.append({pid: sorted(each[pid] for each in samples)[5] for pid in lasting})
    growth = own_growth = 0.0
    for pid in readings[0].keys() & readings[1].keys():
        (name, early), (_, late) = readings[0][pid], readings[1][pid]
        own, shared = (
            f"{a / 1e6:4.0f} -> {b / 1e6:4.0f}" for a, b in zip(early, late, strict=True)
        )
        print(f"  {name:<12} own {own} MB; object store and libraries {shared} MB")
        growth = max(growth, (sum(late) - sum(early)) / 1e6)
        own_growth = max(own_growth, (late[0] - early[0]) / 1e6)
    check("largest growth of a process, MB", growth, 15, at_most=True)
    check("largest growth of a process's own memory, MB", own_growth, 15, at_most=True)


def _resident(memory: Any) -> tuple[int, int]:
    return memory.rss - memory.shared, memory.shared


def large() -> None:
    options = ("dtd/Garnet-v0", "--env-arg", "states=10000000", "--actors", "2", "--steps", "3e8")
    with tempfile.TemporaryDirectory() as folder, _start(folder, *options) as process:
        began, peak = time.monotonic(), 0
        while process.poll() is None:
            peak = max(peak, sum(size for _, size in family(process).values()))
            time.sleep(0.2)
    print(
        f"  10M states × 4 actions, 300M steps, verdict included: {time.monotonic() - began:.0f} s"
    )
    check("exit status", process.returncode, 0, at_most=True)
    check("peak of all processes, GB", peak / 1e9, 4, at_most=True)
