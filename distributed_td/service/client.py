"""Asking a run how it is, and telling it to scale or stop. Loads nothing heavy."""

import http.client
import json
import os
import signal
import socket
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from distributed_td.errors import InputError, RunError
from distributed_td.storage.folder import SERVICE, Place, find_run, is_in_use, read_record

_TIMEOUT, _STOP_SECONDS = 15.0, 300.0


def status(place: Place) -> dict[str, Any]:
    """The live status of a service; otherwise what the run last saved."""
    path = find_run(place)
    live = _ask(path, "GET", "/status")
    in_use, record = is_in_use(path), read_record(path)
    known = {"run_dir": str(path.resolve()), "steps": 0, **(record["summary"] or {})}
    known |= {
        "state": record["state"],
        "error": record.get("error"),
        "learner": None,
        "workers": [],
    }
    if record["state"] in ("starting", "running"):
        if in_use:
            known["learner"] = record["process"]
        else:
            known |= {
                "state": "failed",
                "error": f"Its process was killed. Try: dtd resume {place}",
            }
    return known | (live or {})


def scale(place: Place, actors: int) -> dict[str, Any]:
    answer = _ask(find_run(place), "POST", "/scale", {"actors": actors})
    if answer is None:
        raise InputError(f"{place} is not a running service, so it cannot be scaled.")
    return answer


def stop(place: Place) -> dict[str, Any]:
    """End the run, and wait until it has saved. A run that has ended already is left alone."""
    path = find_run(place)
    if _ask(path, "POST", "/stop") is None and is_in_use(path):
        process = read_record(path)["process"]
        if process["node"] != socket.gethostname():
            raise InputError(f"{place} runs on {process['node']}. Stop it there.")
        os.kill(process["pid"], signal.SIGTERM)
    deadline = time.monotonic() + _STOP_SECONDS
    while is_in_use(path):
        if time.monotonic() > deadline:
            raise RunError(f"{place} was told to stop, but is still running.")
        time.sleep(0.05)
    return status(place)


def _ask(path: Path, method: str, route: str, body: Any = None) -> dict[str, Any] | None:
    """The service's answer, or None if there is no service."""
    try:
        service = json.loads((path / SERVICE).read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path / SERVICE}: {error}.") from None
    if not is_in_use(path):  # another program may have the port by now, and must not get the token
        return None
    connection = http.client.HTTPConnection(urlsplit(service["url"]).netloc, timeout=_TIMEOUT)
    headers = {"Authorization": f"Bearer {service['token']}", "Content-Type": "application/json"}
    try:
        connection.request(method, route, body and json.dumps(body), headers)
        response = connection.getresponse()
        answer: dict[str, Any] = json.load(response)
    except ConnectionError:
        return None
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise RunError(f"The service at {service['url']} did not answer: {error}.") from None
    finally:
        connection.close()
    if response.status >= 400:
        raise InputError(answer["detail"])
    return answer
