"""The `plugsmith` command: it becomes the native program, which runs its worker in this same Python."""

import os
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "native", "plugsmith")
    os.environ.setdefault("PLUGSMITH_PYTHON", sys.executable)
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
