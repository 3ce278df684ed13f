"""Users' text, made harmless for each place that it goes to."""

import html
import re
from typing import Any

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: Any) -> str:
    """On one line, and without what XML or UTF-8 cannot hold."""
    return _UNPRINTABLE.sub(" ", str(text))


def escaped(text: Any) -> str:
    return html.escape(printable(text))


def csv_cell(value: Any) -> Any:
    """NaN is an empty cell. Text that a spreadsheet would run gets an apostrophe before it."""
    if not isinstance(value, str):
        return value if value == value else ""
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
