"""How kernels are compiled and cached."""

import fcntl
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from distributed_td.errors import RunError

Kernel = Callable[..., Any]


def _cache_folder() -> Path:
    """Where machine code is kept: beside the package or, for a read-only install, under /tmp.

    Numba notices changes to a kernel's own file only, not to the files of what it calls, so the
    folder is named after all the kernel sources, and after the Python and Numba that compile them.
    """
    sources = Path(__file__).parent
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources.glob("*.py"))))
    digest.update(f"{sys.version} {numba.__version__}".encode())
    beside = sources / "__pycache__"
    if numba.config.CACHE_DIR:
        base = Path(numba.config.CACHE_DIR)
    elif os.access(beside if beside.exists() else sources, os.W_OK):
        base = beside
    else:
        base = Path(tempfile.gettempdir()) / f"dtd-kernels-{os.getuid()}"
        base.mkdir(mode=0o700, exist_ok=True)
        status = base.lstat()
        if status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise RunError(
                f"Other users can reach {base}, so compiled code cannot be kept there. "
                "Set NUMBA_CACHE_DIR to a folder of your own."
            )
    return base / f"kernels-{digest.hexdigest()[:16]}"


CACHE = _cache_folder()

# Kernels allocate nothing, so they run without Numba's reference counting, which otherwise costs
# more than the update itself wherever a tuple of arrays is passed on.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Kernel) -> Kernel:
    """Compile a function that Python calls: cached on disk, and run without the GIL."""
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(CACHE)
    try:
        return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = users_folder


def inline(function: Kernel) -> Kernel:
    """Compile a piece of a hot loop, which only kernels call, into each of its callers."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


@contextmanager
def compiling_alone() -> Iterator[None]:
    """Keep this machine's other processes waiting, so that they load what this one compiles."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class _Notice(event.Listener):
    """Explains, once, the pause of a first run."""

    given = False

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__
        if not self.given and str(module).startswith(__package__):
            self.given = True
            print("Compiling kernels; later runs reuse them.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
