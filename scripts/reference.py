"""Rewrites docs/reference.md from the settings and the command line's grammar."""

import argparse
from pathlib import Path

from distributed_td.cli.parser import make_parser
from distributed_td.settings import COMMAND_OPTIONS, FIELDS

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
OPENING = """\
# Reference

Generated from `settings.py` by `scripts/reference.py`. In Python, options have underscores,
`--env-arg` is the dict `env_args`, and `--no-action-mask` is `action_mask=False`. Every command
takes `--json`, and those named in the tables of options take `--config FILE`.
"""


def _spelling(action: argparse.Action) -> str:
    value = f"{action.metavar}{'...' * (action.nargs == '+')}" if action.metavar else ""
    words = " ".join([", ".join(action.option_strings), value]).strip()
    return f"[{words}]" if action.nargs == "?" else words


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def reference() -> str:
    commands = make_parser()._subparsers._group_actions[0].choices
    lines = [OPENING, "## Commands\n", _row("Command", "Does", "Its own options"), "|---|---|---|"]
    shared = {}
    for name, parser in commands.items():
        takes = {"help", "json", "config", *COMMAND_OPTIONS.get(name, ())}
        shared |= {action.dest: action for action in parser._actions if action.dest in takes}
        own = [action for action in parser._actions if action.dest not in takes]
        usage = " ".join(["dtd", name, *(_spelling(a) for a in own if not a.option_strings)])
        options = "<br>".join(
            f"`{_spelling(a)}`: {a.help}" if a.help else f"`{_spelling(a)}`"
            for a in own
            if a.option_strings
        )
        lines.append(_row(f"`{usage}`", parser.description, options))
    for group in dict.fromkeys(field.metadata["group"] for field in FIELDS.values()):
        lines += [f"\n## {group}\n", _row("Option", "Meaning", "Commands"), "|---|---|---|"]
        for name, field in FIELDS.items():
            if field.metadata["group"] == group:
                users = ", ".join(each for each, names in COMMAND_OPTIONS.items() if name in names)
                action = shared[name]
                lines.append(_row(f"`{_spelling(action)}`", action.help.replace("%%", "%"), users))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
