"""Finding and naming run directories. Their files are described in docs/formats.md."""

import fcntl
import itertools
import os
import re
import time
from pathlib import Path
from typing import Any

from distributed_td.errors import InputError
from distributed_td.storage.documents import read_json, stored

RECORD, METRICS, POLICY = "run.json", "metrics.jsonl", "policy.npz"
CHECKPOINT, MODEL, SERVICE = "checkpoint.npz", "model.npz", "service.json"
INBOX, LOCK = "inbox.sqlite", "lock"

Place = str | os.PathLike[str]


def find_run(place: Place) -> Path:
    path = Path(place)
    if not (path / RECORD).is_file():
        raise InputError(f"{place} is not a run directory: it has no {RECORD}.")
    return path


def is_in_use(path: Path) -> bool:
    """Whether a living process holds the run."""
    try:
        with (path / LOCK).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def fresh_path(name: str) -> Path:
    """A folder under runs/ that does not exist yet."""
    stem = re.sub(r"[^\w-]+", "-", Path(name).name).strip("-").lower()[:40] or "run"
    first = f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid() % 1000:03}"
    names = (f"{first}-{number}" if number else first for number in itertools.count())
    return next(path for name in names if not (path := Path("runs", name)).exists())


def lasting(place: Place) -> Place:
    """Under `ray job submit`, the working directory is deleted with the job. Home stands in."""
    uploaded = "/runtime_resources/working_dir_files/" in str(Path(place).absolute())
    return Path.home() / place if uploaded else place


def read_record(path: Path) -> dict[str, Any]:
    record = read_json(path / RECORD)
    with stored(path / RECORD):
        dict(record["settings"]), dict(record["summary"] or {}), record["kind"], record["state"]
    return record
