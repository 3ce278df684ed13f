"""Follows a page of the manual as a reader would, in the working directory."""

import re
import subprocess
import sys
from pathlib import Path


def blocks(page):
    """The language, the file's name if it is one to save, and the text of each fenced block."""
    return re.findall(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```", page.read_text(), re.M | re.S)


if __name__ == "__main__":
    names = {}
    for language, file, text in blocks(Path(sys.argv[1])):
        if file:
            Path(file).write_text(text)
        elif language == "python":
            exec(text, names)
        elif language == "sh":
            commands = re.sub("^scripts/test.*", "", text, flags=re.M).replace("scripts/dtd", "dtd")
            subprocess.run(["bash", "-euc", f"{commands}\nwait"], check=True)
