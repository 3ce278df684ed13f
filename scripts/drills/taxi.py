"""Judging a run on the waiting Taxi by the model of the plain one."""

from pathlib import Path

import distributed_td as dtd

WAITING = f"{Path(__file__).with_name('waiting.py')}:Waiting"


def outcome(place: Path, steps: int) -> dict[str, bool]:
    """Checks of a finished run that was asked for `steps`."""
    run, model = dtd.load(place), dtd.model_of("Taxi-v4")
    values = dtd.policy_values(model, run.summary["gamma"], run.policy.choice)
    value = values[model.start_states] @ model.start_probabilities
    best = dtd.solve("Taxi-v4").summary["optimal_value"]
    counted, stored, gap = run.summary["steps"], int(run.visits.sum()), (best - value) / abs(best)
    return {
        f"{counted:,} steps were counted, of {steps:,} asked for": counted == steps,
        f"replay holds {stored:,} transitions": stored == steps,
        f"the policy is {abs(gap):.3%} from optimal": gap <= 0.01,
    }
