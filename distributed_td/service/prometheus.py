"""A run's status in Prometheus's text format. Only numbers go into it."""

from typing import Any

_COUNTERS = ("steps", "episodes", "updates", "posted", "actor_restarts", "learner_restarts")
_GAUGES = (
    *("seconds", "steps_per_second", "actors", "epsilon", "gap", "recent_return"),
    *("policy_version", "policy_lag", "replay_age", "replay_size", "learner_busy"),
)


def exposition(status: dict[str, Any]) -> str:
    lines = []
    for kind, suffix, names in (("counter", "_total", _COUNTERS), ("gauge", "", _GAUGES)):
        for name in names:
            if status.get(name) is not None:
                lines += [f"# TYPE dtd_{name}{suffix} {kind}", f"dtd_{name}{suffix} {status[name]}"]
    lines.append("# TYPE dtd_actor_steps_total counter")
    for worker in status["workers"]:
        lines.append(f'dtd_actor_steps_total{{actor="{worker["id"]}"}} {worker["steps"]}')
    return "\n".join(lines) + "\n"
