"""Getting a Ray to run on: the user's own, or a private one that leaves no trace.

Left to its defaults, Ray listens on the machine's outward address, writes a token to the home
directory, asks cloud metadata services where it is, and under `uv run` uploads the working
directory. Preventing that takes some of its private API, which is all used in this file.
"""

import functools
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from distributed_td.cluster import janitor
from distributed_td.errors import InputError, RunError

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
# Ray keeps the first token that a process uses, so there is one for all its private clusters.
_TOKEN = secrets.token_hex(32)
_LONGEST_FOLDER = 39  # or the paths of Ray's sockets pass the system's limit
_SMALLEST_STORE = 2**29


@contextmanager
def ray_cluster(
    address: str | None = None, store_bytes: int = 0, workers: int = 2
) -> Iterator[None]:
    """Be connected to a Ray. One that this process is connected to already is left as it is.

    A private one has room for `store_bytes` of shared objects and starts `workers` processes early.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    address = address or os.environ.get("RAY_ADDRESS")
    with ExitStack() as stack:
        stack.enter_context(_environment(_QUIET))
        if address and address != "local":
            _join(stack, address)
        else:
            _start_private(stack, store_bytes, workers)
        yield


def _start_private(stack: ExitStack, store_bytes: int, workers: int) -> None:
    short = len(tempfile.gettempdir()) + len("/dtd-12345678") <= _LONGEST_FOLDER
    folder = tempfile.mkdtemp(prefix="dtd-", dir=None if short else "/tmp")
    command = [sys.executable, "-P", janitor.__file__, folder]
    stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True))
    private = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this keeps Ray on loopback
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
    }
    stack.enter_context(_environment(private))
    from ray._private import node, ray_constants, services

    stack.enter_context(_replaced(ray_constants, "ENABLE_RAY_CLUSTER", False))
    # In a session of their own, Ray's processes outlast a signal to the group, so the run can be
    # saved. The mark tells the janitor which they are.
    popen = functools.partial(_marked_popen, services.ConsolePopen, folder)
    with (
        _replaced(services, "ConsolePopen", popen),
        _replaced(node.Node, "start_api_server", _nothing),  # the process that contacts the cloud
        _replaced(node.Node, "start_monitor", _nothing),
        _replaced(node.Node, "start_log_monitor", _nothing),
    ):
        try:
            _init(
                stack,
                address="local",
                num_cpus=max(1, min(workers, 2 * (os.cpu_count() or 1))),
                num_gpus=0,
                include_dashboard=False,
                object_store_memory=_SMALLEST_STORE + store_bytes,
                _temp_dir=os.path.join(folder, "r"),  # noqa: PTH118
                _system_config={"enable_metrics_collection": False, "enable_timeline": False},
            )
        except Exception as error:
            raise RunError(f"Ray did not start: {error}") from error


def _join(stack: ExitStack, address: str) -> None:
    mend = "Check --address, and that RAY_AUTH_MODE and RAY_AUTH_TOKEN are the cluster's."
    if "://" in address:
        raise InputError(
            f"--address {address} must be the head's HOST:PORT, or auto. From outside a cluster, "
            "use ray job submit."
        )
    try:
        if address != "auto":  # Ray itself would go on trying for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        _init(stack, address=address)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"Cannot join a Ray cluster at {address}: {cause}. {mend}") from error


def _init(stack: ExitStack, **options: Any) -> None:
    import ray
    from ray._private import ray_constants

    handler, hook = signal.getsignal(signal.SIGTERM), sys.excepthook
    stack.callback(ray.shutdown)
    with (
        _replaced(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        _replaced(ray._private.utils, "set_sigterm_handler", _nothing),
        warnings.catch_warnings(action="ignore"),
    ):
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    sys.excepthook = hook
    if threading.current_thread() is threading.main_thread() and handler is not None:
        signal.signal(signal.SIGTERM, handler)  # Ray's core installs one of its own


def _marked_popen(popen: Any, folder: str, command: Any, env: Any, **options: Any) -> Any:
    return popen(command, env=env | {janitor.OWNER_MARK: folder}, start_new_session=True, **options)


def _nothing(*arguments: Any, **options: Any) -> None:
    pass


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
