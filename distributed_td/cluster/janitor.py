"""Clears away a private Ray once its owner has gone, even if that was by `kill -9`.

Run as a script with the folder as its argument, and with a pipe from the owner as its input.
"""

import contextlib
import shutil
import sys

OWNER_MARK = "DTD_RAY_FOLDER"
"""An environment variable that holds the folder, in each process of that Ray and in no other."""


def main(folder: str) -> None:
    import psutil

    sys.stdin.buffer.read()
    for _ in range(10):  # until none is left that could have started another
        ours = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(OWNER_MARK) == folder:
                    process.kill()
                    ours.append(process)
        if not ours:
            break
        psutil.wait_procs(ours, timeout=0.02)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
