"""A progress bar for jobs that turn out to be long, on a terminal only."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
QUIET_SECONDS = 2.0


def shown(items: Iterable[T], total: int, unit: str, size: Callable[[T], int] = lambda _: 1) -> Iterator[T]:
    """Yield `items`, whose sizes add up to `total`."""
    items, start, done = iter(items), time.monotonic(), 0
    for item in items:
        yield item
        done += size(item)
        if done < total and time.monotonic() - start > QUIET_SECONDS and sys.stderr and sys.stderr.isatty():
            from tqdm import tqdm

            with tqdm(total=total, initial=done, unit=f" {unit}", unit_scale=total > 9999, leave=False) as bar:
                for later in items:
                    yield later
                    bar.update(size(later))
