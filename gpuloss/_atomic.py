"""Write a file so that readers see all of it or none.

The bytes go to a hidden draft beside the file, which is then renamed. Its writer holds a lock on it, and the system
drops that lock however the writer ends. So a draft without a lock is abandoned, and the next writer in that folder
removes it. Where files cannot be locked, as on Windows, abandoned drafts stay.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

WINDOWS = sys.platform == "win32"
DRAFT_SUFFIX = ".gpuloss-draft"

if not WINDOWS:
    import fcntl


def _remove_if_abandoned(draft: Path) -> None:
    with suppress(OSError), draft.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        draft.unlink()


def _remove_abandoned_drafts(folder: Path) -> None:
    with suppress(OSError):  # a folder may be writable and yet not readable
        for name in os.listdir(folder):
            if name.endswith(DRAFT_SUFFIX) and (folder / name).is_file():
                _remove_if_abandoned(folder / name)


@contextmanager
def _locked_draft(target: Path) -> Iterator[BinaryIO]:
    """A new draft for `target`. Unless the block renames it, it is removed afterwards."""
    while True:
        draft = target.with_name(f".{target.name}.{os.urandom(6).hex()}{DRAFT_SUFFIX}")
        try:
            with draft.open("xb") as file:
                if not WINDOWS:
                    with suppress(OSError):
                        fcntl.flock(file, fcntl.LOCK_EX)
                # In the moment before it was locked, another writer may have taken it for abandoned.
                if draft.exists():
                    yield file
                    return
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only if the block succeeds."""
    target = Path(path).resolve()
    if not WINDOWS:
        _remove_abandoned_drafts(target.parent)
    with _locked_draft(target) as file:
        if target.exists():
            os.chmod(file.name, target.stat().st_mode)
        yield file
        file.flush()
        os.fsync(file.fileno())
        if WINDOWS:  # it cannot rename an open file; elsewhere, closing would drop the lock too soon
            file.close()
        os.replace(file.name, target)
