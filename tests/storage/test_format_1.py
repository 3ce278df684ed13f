"""Runs that were stored in format 1 open whole and go on. Never write these files again."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import distributed_td as dtd
from distributed_td.storage.inbox import Inbox


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "runs")


@pytest.mark.parametrize(
    ("name", "steps", "total"),
    [
        ("traces", 2000, 5.097980635),
        ("counts", 2000, 12036.56313),
        ("ring", 2000, 4441.821737),
        ("tuples", 300, -46.27454160),
    ],
)
def test_a_training_run(stored, name, steps, total):
    run = dtd.load(stored / name)
    assert (run.history[-1]["steps"], run.q.sum()) == (steps, pytest.approx(total))
    assert len(run.returns) == run.summary["episodes"]
    longer = dtd.resume(stored / name, steps=steps + 100)
    assert longer.summary["steps"] == steps + 100
    assert longer.visits.sum() > run.visits.sum() > 0
    np.testing.assert_array_equal(longer.returns[: len(run.returns)], run.returns)


def test_a_fitted_run(stored):
    policy = dtd.load(stored / "fit").policy
    assert (policy.act("a"), policy.values("a").tolist()) == ("y", [1, 2])


def test_an_inbox(stored):
    with closing(Inbox(stored / "inbox.sqlite")) as inbox:
        assert inbox.digest_of("first") == b"digest"
        assert inbox.after(0, 10)[0].transitions.tolist() == [(1, 4, 3.0, 2, True, False)]
