"""Getting a Ray to run on: the user's own, or a private one that leaves no trace.

Left to its defaults, Ray listens on the machine's outward address, writes a token to the home
directory, asks cloud metadata services where it is, and under `uv run` uploads the working
directory. Preventing that takes some of its private API, which is all used in this file.
"""

import functools
import logging
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from distributed_td.cluster import ferry, janitor
from distributed_td.errors import InputError, RunError
from distributed_td.runners.signals import postponed

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this keeps Ray on loopback
    "RAY_AUTH_MODE": "token",
}
_PRIVATE_CONFIG = {
    "enable_metrics_collection": False,
    "enable_timeline": False,
    "max_direct_call_object_size": ferry.PIECE_BYTES + 4096,  # so pieces bypass the object store
    "worker_niceness": 0,  # or any other busy program starves the run
    "preload_python_modules": ["distributed_td.cluster.preload"],
}
# The raylet's two agents serve the dashboard and build runtime environments, and take half of
# Ray's start-up. It insists on a living process for each, but waits for no port that it is told.
_NO_AGENTS = [
    *(f"--{agent}_agent_command=sh -c cat" for agent in ("dashboard", "runtime_env")),
    *(f"--{port}_port=9" for port in ("runtime_env_agent", "dashboard_agent_listen")),
    *(f"--metrics_{port}_port=9" for port in ("agent", "export")),
]
_CONNECTING = threading.RLock()
_SMALLEST_STORE = 2**29
_CONNECT_SECONDS, _REGISTER_SECONDS = 5, 20
_HTTP2_GREETING, _HTTP2_SETTINGS = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\x04"


@contextmanager
def ray_cluster(
    address: str | None = None, store_bytes: int = 0, workers: int = 2, shared: bool = False
) -> Iterator[None]:
    """Be connected to a Ray. One that this process is connected to already is left as it is.

    A private one has room for `store_bytes` of shared objects and starts `workers` processes early.
    Unless it is `shared`, it ends with one thread's run, so other threads are refused it.
    """
    import ray  # before the environment changes, since Ray keeps what it reads on import

    if not _CONNECTING.acquire(timeout=1):
        raise InputError(
            "Another thread's run has a Ray of its own. To share one, start the threads inside "
            "`with dtd.ray_cluster():`."
        )
    stack = ExitStack()
    claim = stack.enter_context(ExitStack())
    claim.callback(_CONNECTING.release)
    try:
        if not (connected := ray.is_initialized()):
            stack.enter_context(_environment(_QUIET))
            if address := existing_cluster(address):
                _join(stack, address)
            else:
                with postponed():
                    _start_private(stack, store_bytes, workers)
        if connected or shared:
            claim.close()
        yield
    finally:
        with postponed():
            stack.close()


def existing_cluster(address: str | None) -> str | None:
    """The address to join, if the run is not to have a private Ray."""
    address = address or os.environ.get("RAY_ADDRESS")
    return address if address and address != "local" else None


def error_log() -> str:
    """The file that takes this worker process's standard error."""
    from ray._private.worker import global_worker

    return str(global_worker.get_err_file_path())


def _start_private(stack: ExitStack, store_bytes: int, workers: int) -> None:
    from ray._private import node, ray_constants, services

    folder = stack.enter_context(janitor.swept_folder())
    stack.callback(_reread_credentials)
    stack.enter_context(_environment(_PRIVATE | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}))
    stack.enter_context(_replaced(ray_constants, "ENABLE_RAY_CLUSTER", False))
    with (
        _replaced(services, "ConsolePopen", functools.partial(_spawn, folder)),
        _replaced(services, "get_node", functools.partial(_registered, services.get_node)),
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
                _temp_dir=str(Path(folder, "r")),
                _system_config=dict(_PRIVATE_CONFIG),
            )
        except Exception as error:
            raise RunError(f"Ray did not start: {error}") from error


def _spawn(folder: str, command: list[str], env: dict[str, str], **options: Any) -> Any:
    """In a session of their own, Ray's processes outlast a signal to the group, so the run can be
    saved."""
    if command[0].endswith("raylet"):
        command = command + _NO_AGENTS
    env = env | janitor.mark(folder)
    return subprocess.Popen(command, env=env, start_new_session=True, **options)


def _registered(get_node: Any, address: str, node: str) -> Any:
    """Ray's `get_node`, which sleeps for a whole second if it asks a moment too early."""
    from ray._raylet import GcsClient

    client, deadline = GcsClient(address=address), time.monotonic() + _REGISTER_SECONDS
    while not client.get_all_node_info(timeout=_REGISTER_SECONDS):
        if time.monotonic() > deadline:
            raise TimeoutError(f"its node did not come up within {_REGISTER_SECONDS} s.")
        time.sleep(0.01)
    return get_node(address, node)


def _join(stack: ExitStack, address: str) -> None:
    from ray._private import services
    from ray.exceptions import AuthenticationError

    if address != "auto":
        _knock(address)
    if not services.find_node_ids():
        raise InputError(
            f"Cannot join a Ray cluster at {address}: no node of it runs on this machine. Start "
            "one with ray start --address=HOST:PORT --num-cpus=0, or use ray job submit."
        )
    find_node = functools.partial(
        services.get_node_to_connect_for_driver, timeout_seconds=_CONNECT_SECONDS
    )
    try:
        if address != "auto":
            _show_token(address)
        with _replaced(services, "get_node_to_connect_for_driver", find_node):
            _init(stack, address=address)
    except AuthenticationError as error:
        raise InputError(
            f"Cannot join the Ray cluster at {address}: the token is missing or wrong. Set "
            "RAY_AUTH_TOKEN to the cluster's, or RAY_AUTH_MODE=disabled if it has none."
        ) from error
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"Cannot join a Ray cluster at {address}: {cause}. Check --address, and that a node "
            "of that cluster runs on this machine."
        ) from error


def _knock(address: str) -> None:
    """Make sure that a gRPC server answers there. Ray itself would go on trying for minutes."""
    host, _, port = address.rpartition(":")
    if "://" in address or not (host and port.isdecimal() and int(port) < 2**16):
        raise InputError(
            f"--address {address} must be the head's HOST:PORT, or auto. From outside a cluster, "
            "use ray job submit."
        )
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS) as door:
            if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
                door.sendall(_HTTP2_GREETING)
                if door.recv(9)[3:4] != _HTTP2_SETTINGS:
                    raise ConnectionError("what listens there is not Ray's head")
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot join a Ray cluster at {address}: {getattr(error, 'strerror', None) or error}. "
            "Give --address the HOST:PORT that ray start --head printed."
        ) from None


def _show_token(address: str) -> None:
    """Raise AuthenticationError if the head refuses it, without the lines that Ray's core logs."""
    from ray._raylet import GcsClient

    _reread_credentials()
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        GcsClient(address=address)
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def _init(stack: ExitStack, **options: Any) -> None:
    import ray
    from ray._private import ray_constants

    _reread_credentials()
    stack.callback(ray.shutdown)
    with (
        _environment({"RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}),  # it would take over SIGTERM
        _replaced(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        _replaced(ray._private.utils, "set_sigterm_handler", _nothing),
        _replaced(ray._private.worker, "listen_error_messages", _nothing),  # it prints each death
        _replaced(sys, "excepthook", sys.excepthook),
        warnings.catch_warnings(action="ignore"),
    ):
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)


def _reread_credentials() -> None:
    """Ray keeps the first token and mode that a process uses, which the next cluster refuses."""
    from ray._raylet import AuthenticationTokenLoader, Config

    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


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
