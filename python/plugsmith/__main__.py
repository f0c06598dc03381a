"""The `plugsmith` command: it becomes the native program, which runs its worker in this same Python."""

import os
import signal
import sys

from plugsmith import NATIVE


def main() -> None:
    program = NATIVE / "plugsmith"
    os.environ.setdefault("PLUGSMITH_PYTHON", sys.executable)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited.
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
