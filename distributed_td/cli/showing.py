"""The commands that draw: `report` and `experiment`."""

from pathlib import Path
from typing import Any

import distributed_td as dtd
from distributed_td.cli.answer import Answer
from distributed_td.storage.folder import fresh_path


def report(runs: list[str], out: str | None) -> Answer:
    page = dtd.write_report(*runs, out=out or Path(runs[0], "report.html"))
    return Answer({"file": str(page)}, f"Wrote {page}")


def experiment(name: str | None, out: str | None, **changes: Any) -> Answer:
    from distributed_td.experiments.catalog import EXPERIMENTS, source_of

    if name is None:
        if out or any(changes.values()):
            raise dtd.InputError(f"Name an experiment: one of {', '.join(EXPERIMENTS)}.")
        lines = [f"{each:<12} {text}" for each, text in EXPERIMENTS.items()]
        return Answer({"experiments": EXPERIMENTS}, "\n".join(lines))
    folder = Path(out) if out else fresh_path(name)
    shown = dtd.run_experiment(name, out=folder, **changes)
    places = {"report": str(folder / "report.html"), "source": str(source_of(name))}
    where = "Report  {report}\nSource  {source}".format(**places)
    text = "\n\n".join([shown.title, *map(str, shown.claims), where])
    return Answer({"experiment": name, "out": str(folder), **places, **shown.summary}, text)
