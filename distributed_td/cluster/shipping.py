"""Sending a run's environment and behaviors to processes that may not share its files."""

import dataclasses
import sys
import sysconfig
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle
import ray

from distributed_td.errors import InputError
from distributed_td.runners.pool import Cast

_SHARED_FROM = 2**26  # bytes of a model that this process should not hold a second copy of


class Parcel(NamedTuple):
    """A cast in transit. Its large parts go through the object store, once for each node."""

    code: bytes
    search_path: list[str]
    data: Any  # a reference to the model and the behaviors' tables

    def open(self) -> Cast:
        sys.path += [entry for entry in self.search_path if entry not in sys.path]
        cast: Cast = cloudpickle.loads(self.code)
        cast.problem.model, tables = ray.get(self.data)
        cast.behaviors = [
            behavior and dataclasses.replace(behavior, weights=table)
            for behavior, table in zip(cast.behaviors, tables, strict=True)
        ]
        return cast


def pack(cast: Cast) -> Parcel:
    problem, model = cast.problem.afresh(), cast.problem.model
    problem.model = None
    behaviors = [each and dataclasses.replace(each, weights=None) for each in cast.behaviors]
    settings = cast.settings.replace(behavior=None, experience=None, env_args=None)
    code = _with_users_code(Cast(problem, settings, behaviors))
    data = ray.put((model, [each and each.weights for each in cast.behaviors]))
    if model is not None and model.outcomes.nbytes >= _SHARED_FROM:
        shared: Any = ray.get(data)[0]
        model.offsets, model.outcomes = shared.offsets, shared.outcomes
    return Parcel(code, [str(Path(entry).resolve()) for entry in sys.path], data)


def _with_users_code(cast: Cast) -> bytes:
    """Serialize the user's own modules by value, since other nodes cannot import them."""
    own = [module for module in list(sys.modules.values()) if _is_users(module)]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(cast)
    except Exception:
        pass  # a module holds something like a lock; workers that share its file can import it
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
    try:
        return cloudpickle.dumps(cast)
    except Exception as error:
        raise InputError(
            f"{cast.problem.name} cannot be sent to the actors: {error}. Give a function that "
            "makes the env, so that each actor opens its own files and connections."
        ) from error


def _is_users(module: Any) -> bool:
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    if not isinstance(file, str) or id(sys.modules.get(module.__name__)) != id(module):
        return False
    installed = file.startswith(sysconfig.get_path("stdlib")) or "-packages/" in file
    return not installed and module.__name__.partition(".")[0] not in ("distributed_td", "__main__")
