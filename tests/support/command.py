"""Run the command in this process."""

import contextlib
import io
import json
import shlex
from pathlib import Path

import pytest

from gpuloss._cli.main import main


def outcome(line, *more):
    """The exit status, and what was printed to each stream."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([*shlex.split(line), *more])
    return status, out.getvalue(), err.getvalue()


def run(line, *more, code=0):
    """The output, parsed if it is JSON; or, with `code` 2, the one line of the error."""
    status, out, err = outcome(line, *more)
    assert status == code, err
    if code == 2:
        assert (out, err.count("\n")) == ("", 1)
        return err
    return json.loads(out, parse_constant=pytest.fail) if "--json" in line else out


def write(text, name="t.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
