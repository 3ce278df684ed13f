"""What a command gives back."""

from typing import Any, NamedTuple


class Answer(NamedTuple):
    data: dict[str, Any]
    text: str
    interrupted: bool = False
