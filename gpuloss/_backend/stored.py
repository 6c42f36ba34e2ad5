"""Compiled code on disk."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path

from .atomic import replacing


def compiled_once(folder: str, identity: str, build: Callable[[], bytes]) -> bytes:
    """The binary of this identity. If the folder is damaged, read-only or in no home, only time is lost."""
    path = Path(folder, f"gpuloss-{hashlib.sha256(identity.encode()).hexdigest()}.bin")
    with contextlib.suppress(OSError, RuntimeError):
        stored = path.expanduser().read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    binary = build()
    with contextlib.suppress(OSError, RuntimeError):
        path.expanduser().parent.mkdir(parents=True, exist_ok=True)
        with replacing(path.expanduser()) as file:
            file.write(hashlib.sha256(binary).digest() + binary)
    return binary
