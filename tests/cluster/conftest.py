import pytest

from scripts.drills.rig import rigged


@pytest.fixture
def rig():
    with rigged() as rig:
        yield rig
