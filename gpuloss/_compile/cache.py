"""Compiled loops and kernels on disk."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

from .._atomic import replacing


def folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "gpuloss")
    return Path(os.environ.get("GPULOSS_CACHE_DIR") or default).expanduser()


def compiled_once(identity: str, build: Callable[[], bytes]) -> bytes:
    """The binary of this identity. If the folder is damaged, full, read-only or in no home, only time is lost."""
    import hashlib  # which loads OpenSSL

    name = f"gpuloss-{hashlib.sha256(identity.encode()).hexdigest()}.bin"
    with contextlib.suppress(OSError, RuntimeError):
        stored = (folder() / name).read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    binary = build()
    with contextlib.suppress(OSError, RuntimeError):
        folder().mkdir(parents=True, exist_ok=True)
        with replacing(folder() / name) as file:
            file.write(hashlib.sha256(binary).digest() + binary)
    return binary
