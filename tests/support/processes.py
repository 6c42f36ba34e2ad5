"""Run Python in a process of its own, on this checkout."""

import os
import subprocess
import sys
from pathlib import Path

from . import software_device

ROOT = Path(__file__).parents[2]


def start(*arguments, **options):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    env = os.environ | {"PYTHONPATH": path, "GLOO_SOCKET_IFNAME": "lo"} | options.pop("env", {})
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=env, **options)


def output_of(process):
    try:
        out, err = process.communicate(timeout=900)
    finally:
        process.kill()
    assert process.returncode == 0, f"{out[-3000:]}\n{err and err[-3000:]}"
    return out


def python(*arguments, **options):
    return output_of(start(*arguments, **options))


def on_device(*options):
    """What must precede ``-m`` or ``-c`` for a process to have this one's device. A real card ignores the options."""
    if not software_device.is_installed():
        return []
    is_measured = "coverage" in sys.modules and sys.modules["coverage"].Coverage.current()
    measure = ["-m", "coverage", "run", "--parallel-mode"] if is_measured else []
    return [*measure, "-m", software_device.__name__, *options]
