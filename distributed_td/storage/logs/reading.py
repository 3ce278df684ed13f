"""Reads logs in one pass, in order, and keeps only their distinct transitions."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from distributed_td.errors import InputError
from distributed_td.storage.logs.cells import Rewards, read_flags
from distributed_td.storage.logs.episodes import TERMINATED, TRUNCATED, Episodes, Starts
from distributed_td.storage.logs.labels import EMPTY, Vocabulary
from distributed_td.storage.logs.log import Log
from distributed_td.storage.logs.sources import open_table, source_name
from distributed_td.storage.logs.table import (
    BATCH_ROWS,
    FLAGS,
    BadCell,
    Batch,
    Table,
    checked_columns,
)
from distributed_td.storage.logs.tally import Groups, Tally
from distributed_td.storage.logs.timeouts import judge_done
from distributed_td.storage.text import reading
from distributed_td.transitions import MAX_ACTIONS


def read_logs(
    sources: list[Any], columns: dict[str, str] | None = None, done_means: str = "auto"
) -> Log:
    """Read files, frames, arrays and Minari datasets as one log.

    Args:
        columns: The names of columns by role, where they are not the usual ones.
        done_means: `terminated`, `truncated`, or `auto` to tell the two apart by the log itself.
    """
    if not sources:
        raise InputError("No log was given.")
    columns = checked_columns(columns)
    reader = _Reader(done_means)
    for source in sources:
        name = source_name(source)
        try:
            with reading(name):
                reader.read(open_table(source, columns))
        except pa.ArrowException as error:
            raise InputError(f"Cannot read {name}: {str(error).rstrip('.')}.") from None
    return reader.finish()


class _Reader:
    def __init__(self, done_means: str) -> None:
        self._done_means = done_means
        self._states, self._actions = Vocabulary("state"), Vocabulary("action")
        self._tally = Tally()
        self._starts = np.zeros(0)
        self._all_starts_seen = True
        self._warnings: dict[str, list[str]] = {}  # each with the tables that it is about

    def read(self, table: Table) -> None:
        tally, episodes, rewards = Tally(), Episodes(self._done_means), Rewards(table)
        rows, flagged = 0, False
        with closing(_ahead(table.batches, lambda: 3 * len(self._states))) as batches:
            for batch in batches:
                try:
                    reward = rewards.read(batch["reward"], rows)
                    tally.add(self._group(batch, reward, episodes))
                except BadCell as bad:
                    raise InputError(f"{table.at(rows + bad.row)}: {bad.cause}") from None
                rows, flagged = rows + len(reward), not batch.keys().isdisjoint(FLAGS)
        if not rows:
            raise InputError(f"{table.name} has no transitions.")
        warnings = rewards.finish()
        groups, starts = episodes.finish(tally.total(), len(self._states))
        self._tally.add(groups)
        self._add_starts(starts)
        if not flagged:
            warnings.append(
                f"None of the columns ({', '.join(table.header[:30])}) marks ends, so states that "
                "are never left stand for them. If one does, name it with --columns done=NAME."
            )
        if not starts.in_order:
            warnings.append(
                "The rows are not in the order of episodes, so these were taken to start in the "
                "states that are left more often than entered."
            )
        for warning in warnings:
            self._warnings.setdefault(warning, []).append(table.name)

    def _group(self, batch: Batch, reward: np.ndarray, episodes: Episodes) -> Groups:
        flags = {role: read_flags(batch[role], role) for role in FLAGS if role in batch}
        state, next_state = self._states.numbers(batch["state"], batch["next_state"])
        (action,) = self._actions.numbers(batch["action"])
        if len(self._actions) > MAX_ACTIONS:
            raise BadCell(
                action.argmax(),
                f"the log has over {MAX_ACTIONS:,} different actions. Tables need a few discrete "
                "ones; put real numbers into bins first.",
            )
        for role, numbers in (("state", state), ("action", action)):
            if numbers.min() == EMPTY:
                raise BadCell(numbers.argmin(), f"the {role} is empty. Every row needs one.")
        absent = next_state == EMPTY
        if some_absent := absent.any():
            ends = flags.get("terminated", flags.get("done", np.zeros_like(absent)))
            for row in np.flatnonzero(absent & ~ends)[:1]:
                raise BadCell(row, "next_state is empty, which only a terminated row's may be.")
            next_state = np.where(absent, state, next_state)
        marks = episodes.marks(state, next_state, flags)
        if some_absent:
            marks[absent] = TERMINATED
        return Groups(
            state, action, next_state, marks, np.ones(len(state)), reward, reward * reward
        ).merged()

    def _add_starts(self, starts: Starts) -> None:
        self._starts = starts.counts + np.pad(
            self._starts, (0, len(starts.counts) - len(self._starts))
        )
        self._all_starts_seen &= starts.in_order

    def finish(self) -> Log:
        states, state_index, state_doubts = self._states.finish()
        actions, action_index, action_doubts = self._actions.finish()
        groups = self._tally.total()
        marks, verdict = judge_done(groups, states.size)
        timeouts = int(groups.rows[marks == TRUNCATED].sum())
        ends = timeouts + int(groups.rows[marks == TERMINATED].sum())
        groups = groups._replace(
            state=state_index[groups.state],
            action=action_index[groups.action],
            next_state=state_index[groups.next_state],
            mark=marks == TERMINATED,
        ).merged()
        starts: np.ndarray = np.zeros(states.size)
        starts[state_index] = self._starts
        if not starts.any():  # every state is entered as often as it is left
            starts = np.bincount(groups.state, groups.rows, states.size)
        mean = groups.reward_sum / groups.rows
        variance = groups.reward_squares / groups.rows - mean**2
        return Log(
            states,
            actions,
            *groups[:4],
            count=groups.rows.astype(np.int64),
            reward_mean=mean,
            reward_variance=np.where(variance > 1e-10 * mean**2, variance, 0),  # else rounding
            starts=starts,
            rows=int(groups.rows.sum()),
            episodes=int(starts.sum()) if self._all_starts_seen else ends or None,
            timeouts=timeouts,
            warnings=[*self._about_tables(), *state_doubts, *action_doubts, *verdict],
        )

    def _about_tables(self) -> Iterator[str]:
        for warning, (first, *others) in self._warnings.items():
            tables = f"{first} and {len(others):,} more" if others else first
            yield f"{tables}: {warning[0].lower()}{warning[1:]}"


def _ahead(batches: Generator[Batch], least_rows: Callable[[], int]) -> Generator[Batch]:
    """The rows in batches of some size, each read by a thread while the one before is in use.

    Numbering a batch's labels costs time for all known ones, so batches must grow with those.
    """
    held: list[Batch] = []

    def gather(size: int) -> Batch | None:
        parts, rows = held[:], sum(len(part["state"]) for part in held)
        held.clear()
        while rows < size and (part := next(batches, None)) is not None:
            if parts and any(part[role].type != cells.type for role, cells in parts[0].items()):
                held.append(part)
                break
            if len(part["state"]):
                parts.append(part)
                rows += len(part["state"])
        if len(parts) < 2:
            return parts[0] if parts else None
        return {role: pa.concat_arrays([part[role] for part in parts]) for role in parts[0]}

    with closing(batches), ThreadPoolExecutor(1) as thread:
        coming = thread.submit(gather, BATCH_ROWS)
        while (batch := coming.result()) is not None:
            coming = thread.submit(gather, max(BATCH_ROWS, least_rows()))
            yield batch
