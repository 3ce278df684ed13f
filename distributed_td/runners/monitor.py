"""Measuring a run as it goes: its rows of metrics, and whether it has converged."""

import math
import time
from typing import Any

from distributed_td.envs.problem import Problem
from distributed_td.evaluation.judge import Judge
from distributed_td.evaluation.settling import Change, Mark, change_since, mark
from distributed_td.learning.tables import Snapshot, longest_horizon
from distributed_td.runners.session import ENDLESS, Progress, Session
from distributed_td.settings import Settings

_FIRST_ROW = 100  # steps
_CHEAP = 2**17  # outcomes of a model that is judged at every row
_JUDGING_SHARE = 0.02  # of the run's time, spent on figures that are only for show
_PAIRS_PER_STEP = {True: 2, False: 1024}  # compiled or not
_MOST_WAITING = 2**24  # table entries held for judging later
_COPIED = ("episodes", "updates", "epsilon", "recent_return", "policy_lag", "replay_age")

# When a run with no budget is done. Each test compares it with itself at half the steps.
_FEWEST_STEPS = {True: 100_000, False: 10_000}  # compiled or not
_SURE_GAP, _GOOD_GAP, _GOOD_DOUBLINGS = 0.001, 0.005, 3
_STILL_REGRET, _STILL_DRIFT, _EVALUATED_DRIFT = 0.003, 0.02, 0.005
_UNSOLVED_DRIFT = 0.1


class Monitor:
    """Rows come at steps spaced evenly on a log scale, and by the clock in between.

    Only the former can end a run, so where a run ends does not depend on the clock.

    Attributes:
        verdict: Why the run may end now: "target-gap" or "converged".
    """

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        judge: Judge | None,
        until_converged: bool,
        saved: dict[str, Any] | None = None,
    ) -> None:
        self.problem, self.settings, self.judge = problem, settings, judge
        self.until_converged = until_converged
        self.rows: list[dict[str, Any]] = saved["rows"] if saved else []
        self.verdict: str | None = None
        self._marks = [Mark(**saved["marks"][key]) for key in saved["marks"]] if saved else []
        self._good: int = saved["good"] if saved else 0
        self.cheap = judge is not None and len(judge.model.outcomes) <= _CHEAP
        self._waiting: list[tuple[dict[str, Any], Snapshot]] = []
        self._judging = 0.0
        usual = 25 if settings.target_gap is not None else 10
        wanted = settings.measurements
        needed = until_converged or settings.target_gap is not None
        self._per_tenfold = usual if wanted is None or (needed and not wanted) else wanted
        self.pause_at = self._next_row(saved["steps"] if saved else 0)

    def observe(self, session: Session, progress: Progress, seconds: float) -> None:
        steps, last = progress.steps, self.rows[-1] if self.rows else {"seconds": 0.0, "steps": 0}
        scheduled = steps >= self.pause_at
        overdue = seconds - last["seconds"] >= max(1.0, seconds / 100) and steps > last["steps"]
        if scheduled or overdue:
            deciding = scheduled and self._decides(steps)
            snapshot = session.snapshot() if self.cheap or deciding else None
            row = self.add_row(progress, seconds)
            if snapshot is not None and self.cheap:
                self._waiting.append((row, snapshot.copy()))
            if snapshot is not None and deciding:
                self._decide(row, snapshot, progress)
            self.pause_at = self._next_row(steps)
        held = len(self._waiting) * self.problem.states.size * self.problem.actions.size
        if self._waiting and seconds > 0.25 and self._judging < _JUDGING_SHARE * seconds:
            self._judge(*self._waiting.pop())
        elif held > _MOST_WAITING:
            self.catch_up()

    def add_row(self, progress: Progress, seconds: float) -> dict[str, Any]:
        self.rewind(progress.steps - 1)
        last = self.rows[-1] if self.rows else {"seconds": 0.0, "steps": 0}
        rate = (progress.steps - last["steps"]) / max(seconds - last["seconds"], 1e-9)
        row = {"steps": progress.steps, "seconds": seconds, "steps_per_second": rate}
        row |= {name: getattr(progress, name) for name in _COPIED}
        if progress.learner is not None:
            row["actor_steps"] = {str(each["id"]): each["steps"] for each in progress.workers}
        self.rows.append(row)
        return row

    def rewind(self, steps: int) -> None:
        """Forget the rows after `steps`."""
        while self.rows and self.rows[-1]["steps"] > steps:
            self.rows.pop()

    def go_back(self, steps: int) -> None:
        """The learner has been restored to an earlier state."""
        self.rewind(steps)
        self._marks = [earlier for earlier in self._marks if earlier.steps <= steps]
        self.verdict, self.pause_at = None, self._next_row(steps)

    def catch_up(self) -> None:
        """Fill in the figures that were put off so as not to slow learning."""
        while self._waiting:
            self._judge(*self._waiting.pop())

    def latest(self, name: str) -> Any:
        return next((row[name] for row in reversed(self.rows) if name in row), None)

    def settled(self, snapshot: Snapshot, progress: Progress) -> bool:
        """Whether the table has stood nearly still over the latter part of the run."""
        now = mark(progress.steps, snapshot)
        earlier = [old for old in self._marks if old.steps <= 0.7 * progress.steps]
        return bool(earlier) and self._is_still(self._change(earlier[-1], now, snapshot, progress))

    def state(self, steps: int) -> dict[str, Any]:
        marks = {str(number): old._asdict() for number, old in enumerate(self._marks)}
        return {"rows": self.rows, "marks": marks, "good": self._good, "steps": steps}

    def _next_row(self, steps: int) -> int:
        if not self._per_tenfold:
            return ENDLESS
        number = math.floor(self._per_tenfold * math.log10(max(steps, 1) / _FIRST_ROW))
        rows = (
            round(_FIRST_ROW * 10 ** (max(number + more, 0) / self._per_tenfold))
            for more in range(99)
        )
        return next(row for row in rows if row > steps)

    def _decides(self, steps: int) -> bool:
        """Whether this row needs the table: for the target gap, or as a doubling of the steps."""
        targeted = self.settings.target_gap is not None
        pairs = self.problem.states.size * self.problem.actions.size
        if not self.cheap and steps * _PAIRS_PER_STEP[self.problem.compiled] < pairs:
            return False  # going over a large table would cost more than the steps have
        if targeted and self.cheap:
            return True
        watching = targeted or self.until_converged or self.judge is None or self.settings.on_policy
        return watching and (not self._marks or steps >= 1.9 * self._marks[-1].steps)

    def _decide(self, row: dict[str, Any], snapshot: Snapshot, progress: Progress) -> None:
        settings, gap = self.settings, None
        now = mark(progress.steps, snapshot)
        doubled = not self._marks or now.steps >= 1.9 * self._marks[-1].steps
        ripe = doubled and self._marks and now.steps >= _FEWEST_STEPS[self.problem.compiled]
        change = None
        if self.until_converged and ripe and progress.rewarded:
            change = self._change(self._marks[-1], now, snapshot, progress)
        # A large model is solved only once the table may be done.
        hopeful = change is not None and (self.cheap or change.drift <= _UNSOLVED_DRIFT)
        if self.judge is not None and (hopeful or settings.target_gap is not None):
            gap = self.judge.gap(snapshot.policy.choice) if self.judge.optimum else None
            row["gap"] = gap if gap != math.inf else None
        if settings.target_gap is not None and gap is not None and gap <= settings.target_gap:
            self.verdict = "target-gap"
        elif change is not None:
            if gap is None or settings.on_policy:
                done = self._is_still(change)
            else:
                self._good = self._good + 1 if gap <= _GOOD_GAP else 0
                done = gap <= _SURE_GAP or self._good >= _GOOD_DOUBLINGS
                done = done and change.drift <= _STILL_DRIFT
            self.verdict = "converged" if done else None
        if doubled:
            self._marks = [*self._marks[-1:], now]

    def _change(self, old: Mark, now: Mark, snapshot: Snapshot, progress: Progress) -> Change:
        length = progress.steps / max(progress.episodes, 1)
        horizon = min(longest_horizon(self.settings.gamma), length)
        return change_since(old, now, snapshot.policy, horizon)

    def _is_still(self, change: Change) -> bool:
        if self.settings.on_policy and self.settings.behaviors:
            return change.drift <= _EVALUATED_DRIFT
        return change.regret <= _STILL_REGRET and change.drift <= _STILL_DRIFT

    def _judge(self, row: dict[str, Any], snapshot: Snapshot) -> None:
        assert self.judge is not None
        began = time.monotonic()
        row |= self.judge.measure(snapshot)
        self._judging += time.monotonic() - began
