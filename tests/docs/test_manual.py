"""The manual's commands and code work, its links lead somewhere, and its reference is current."""

import os
import re
import sys
from pathlib import Path

import pytest

import distributed_td as dtd
from scripts import reference
from scripts.drills.rig import rigged
from tests.docs import follow

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = [page for page in PAGES if {"sh", "python"} & {b[0] for b in follow.blocks(page)}]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.stem)
def test_a_page_can_be_followed(page):
    with rigged() as rig:
        (rig.work / "examples").symlink_to(ROOT / "examples")
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        rig.start(sys.executable, follow.__file__, page, PATH=path).finish(0, 200)


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                titles = re.findall("^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [title.replace(" ", "-") for title in titles], (page, anchor)


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.reference()


def test_every_key_of_the_summary_is_described():
    page = (ROOT / "docs" / "runs.md").read_text()
    assert [key for key in dtd.train("Taxi-v4", steps=10).summary if f"`{key}`" not in page] == []
