"""Writing pages and figures without harm to what a user has there already."""

from pathlib import Path

from distributed_td.storage.logs.output import new_file


def write_file(path: Path, content: bytes, replace: bool) -> None:
    with new_file(path, replace) as file:
        file.write(content)


def begins_with(path: Path, opening: str) -> bool:
    expected = opening.encode()
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(expected)) == expected
    except OSError:
        return False
