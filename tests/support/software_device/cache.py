"""Compiled code on disk, under the hash of what it was made from. Processes can share the folder."""

import fcntl
import hashlib
import os
import subprocess
from pathlib import Path

FOLDER = Path(os.environ.get("GPULOSS_TEST_CACHE") or Path(__file__).parents[3] / ".kernel_cache").absolute()
NATIVE = Path(__file__).with_name("native")


def cached(identity, suffix, make):
    """The path of a file that ``make(path)`` writes once for each identity."""
    path = FOLDER / "software" / (hashlib.sha256(identity.encode()).hexdigest()[:32] + suffix)
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # workers tend to want the same kernel at the same time
        if not path.exists():
            make(draft := path.with_suffix(".draft"))
            draft.replace(path)
    return path


def compile_c(source, path, *options):
    """Build a shared library."""
    command = ["gcc", "-shared", "-fPIC", "-pipe", f"-I{NATIVE}", "-o", path, "-xc", "-", *options]
    done = subprocess.run(command, input=source, text=True, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"gcc failed:\n{done.stderr[:3000]}")
