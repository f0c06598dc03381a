"""Runs the native program, which has all of the logic."""

import json
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import Any

from plugsmith import NATIVE

StrPath = str | os.PathLike[str]

LOG = logging.getLogger("plugsmith")
ERROR_MARK = "plugsmith: error: "


class Error(RuntimeError):
    """Bad usage or input, or something that this machine lacks: the command's exit status 2."""


class Fault(Error):
    """A plugin misbehaved where no result can say so."""


def operand(path: StrPath) -> str:
    """Never taken for a flag."""
    text = os.fspath(path)
    return os.path.join(".", text) if text.startswith("-") else text


def flags_of(**options: Any) -> list[str]:
    """`no_check=True` is --no-check, a sequence repeats its flag, and None and False give nothing."""
    words = []
    for name, given in options.items():
        is_list = isinstance(given, Sequence | set) and not isinstance(given, str)
        for value in given if is_list else [given]:
            if value is not None and value is not False:
                words.append("--" + name.replace("_", "-"))
                words += [] if value is True else [os.fspath(value) if isinstance(value, os.PathLike) else str(value)]
    return words


def invoke(*words: str) -> str:
    """Gives the standard output, also after a finding. Progress and warnings go to the log as they come."""
    environment = {"PLUGSMITH_PYTHON": sys.executable, **os.environ}
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            [NATIVE / "plugsmith", *words],
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env=environment,
        ) as program:
            assert program.stderr is not None
            message = ""
            for line in program.stderr:
                if message or line.startswith(ERROR_MARK):
                    message += line
                else:
                    level = logging.WARNING if line.startswith("warning: ") else logging.INFO
                    LOG.log(level, "%s", line.rstrip())
        if message or program.returncode not in (0, 1, 3):
            kind = Fault if program.returncode == 1 else Error
            raise kind(message.removeprefix(ERROR_MARK).rstrip() or f"plugsmith ended with status {program.returncode}")
        output.seek(0)
        return output.read().decode(errors="replace")


def ask(command: str, subject: StrPath, **options: Any) -> Any:
    """The command's JSON."""
    return json.loads(invoke(command, operand(subject), "--json", *flags_of(**options)))
