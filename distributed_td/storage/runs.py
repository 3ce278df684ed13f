"""Writing a run directory, by one process at a time, and reading it back."""

import contextlib
import fcntl
import json
import os
import socket
import time
from pathlib import Path
from typing import Any, Self

from distributed_td.errors import InputError, RunError
from distributed_td.policy import Policy
from distributed_td.storage import folder
from distributed_td.storage.archive import read_archive, write_archive
from distributed_td.storage.documents import replacing, stored, write_json
from distributed_td.storage.folder import Place, find_run, read_record
from distributed_td.storage.results import Result


class RunWriter:
    """The right to write one run directory, held until `close` or the end of the process.

    Attributes:
        record: The content of run.json.
    """

    def __init__(self, path: Path, place: Place) -> None:
        self.path = path.resolve()
        self.record: dict[str, Any] = {}
        self._new = self._made_folder = False
        self._lock = (path / folder.LOCK).open("ab")
        for _ in range(10):  # `dtd status` holds the lock for an instant
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            time.sleep(0.02)
        self._lock.close()
        raise InputError(f"Another process is writing {place}. Stop it first: dtd stop {place}")

    @classmethod
    def create(cls, place: Place, record: dict[str, Any]) -> Self:
        path = Path(place)
        taken = InputError(
            f"{place} already exists, and is never overwritten. Choose another --out or, if it is "
            f"a run to go on with: dtd resume {place}"
        )
        try:
            existed = path.exists()
            if existed and (not path.is_dir() or any(path.iterdir())):
                raise taken
            path.mkdir(parents=True, exist_ok=True)
            writer = cls(path, place)
        except OSError as error:
            raise InputError(
                f"Cannot write to {place}: {error.strerror}. Choose another --out."
            ) from None
        if (path / folder.RECORD).exists():
            writer.close()
            raise taken
        writer._new, writer._made_folder = True, not existed
        writer.update(**record, state="starting", resumes=0, summary=None)
        return writer

    @classmethod
    def reopen(cls, place: Place) -> Self:
        path = find_run(place)
        try:
            writer = cls(path, place)
            (path / folder.SERVICE).unlink(missing_ok=True)  # a killed service leaves it behind
        except OSError as error:
            raise InputError(f"Cannot write to {place}: {error.strerror}.") from None
        try:
            writer.record = read_record(path)
        except InputError:
            writer.close()
            raise
        return writer

    def update(self, **changes: Any) -> None:
        self.record |= changes | {"process": {"node": socket.gethostname(), "pid": os.getpid()}}
        write_json(self.path / folder.RECORD, self.record)

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        write_archive(self.path / folder.CHECKPOINT, state)

    def load_checkpoint(self) -> dict[str, Any] | None:
        path = self.path / folder.CHECKPOINT
        return read_archive(path) if path.exists() else None

    def save_result(self, result: Result, state: str) -> None:
        content = {
            "policy": result.policy.state(),
            "visits": result.visits,
            "returns": result.returns,
            "episodes_per_return": result.episodes_per_return,
        }
        write_archive(self.path / folder.POLICY, content)
        with replacing(self.path / folder.METRICS) as file:
            file.writelines(json.dumps(row).encode() + b"\n" for row in result.history)
        self.update(state=state, summary=result.summary)

    def close(self) -> None:
        self._lock.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if error is not None:
            with contextlib.suppress(RunError, OSError):
                self._leave_after(error)
        self.close()

    def _leave_after(self, error: BaseException) -> None:
        """Record the failure; but a new run that never saved anything leaves nothing behind."""
        setup = {folder.RECORD, folder.LOCK, folder.MODEL}
        if self._new and {path.name for path in self.path.iterdir()} <= setup:
            for name in setup:
                (self.path / name).unlink(missing_ok=True)
            if self._made_folder:
                self.path.rmdir()
        elif self.record.get("state") in ("starting", "running"):
            stopped = isinstance(error, KeyboardInterrupt)
            self.update(state="stopped" if stopped else "failed", error=str(error) or None)


def read_result(place: Place) -> Result:
    path = find_run(place)
    record = read_record(path)
    if record["kind"] == "seeds":
        raise InputError(f"{place} holds many seeds. Name one, such as {seed_folders(path)[0]}.")
    if record["summary"] is None:
        mend = "Wait for it." if folder.is_in_use(path) else f"Try: dtd resume {place}"
        raise InputError(f"{place} has saved no policy yet. {mend}")
    summary = record["summary"] | {"run_dir": str(path.resolve())}
    if record["state"] not in ("finished", "stopped"):
        fate = "is still going" if folder.is_in_use(path) else "did not end properly"
        warning = f"The run {fate}, and this is what it last saved. {record.get('error') or ''}"
        summary["warnings"] = [warning.strip(), *summary.get("warnings", ())]
    content = read_archive(path / folder.POLICY)
    with stored(path / folder.METRICS):
        history = [json.loads(line) for line in (path / folder.METRICS).read_bytes().splitlines()]
        history.sort(key=lambda row: row["steps"])
    with stored(path / folder.POLICY):
        return Result(
            Policy.restore(content.pop("policy")),
            **content,
            summary=summary,
            history=history,
            settings=record["settings"],
            grid=record.get("grid"),
            folder=path.resolve(),
        )


def seed_folders(path: Path) -> list[Path]:
    """The run directory of each seed of a many-seed run."""
    settings = read_record(path)["settings"]
    first = settings.get("seed", 0)
    return [path / f"seed-{seed}" for seed in range(first, first + settings["seeds"])]
