"""Count what decides speed on a real card."""

from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Counts:
    """What all threads asked of the device inside one `counting` block."""

    kernels: list = field(default_factory=list)
    """The name of each launch. A stand-in sort or matrix product is one, though a real sort makes several."""
    programs: set = field(default_factory=set, repr=False)
    """The name and `compiler.Program` of each launched kernel that is gpuloss's, not CuPy's."""
    waits: int = 0
    """Calls that block the host. A copy to the host and its synchronisation are one, and a sort has none."""
    device_mallocs: int = 0
    pool_requests: int = 0
    """To any of CuPy's pools of device memory, whether or not they led to a ``cudaMalloc``."""
    pinned_mallocs: int = 0
    pinned_requests: int = 0
    frees: int = 0
    """Calls of ``cudaFree`` and ``cudaFreeHost``. Each waits for the whole card, but is not among `waits`."""
    uploads: int = 0
    """Copies from the host to a card."""
    downloads: int = 0
    modules: int = 0
    """Modules loaded. On a machine with an empty cache, each is a compilation."""
    cards: set = field(default_factory=set)
    """Cards whose context was needed, and would have been created if it did not exist."""

    @property
    def launches(self):
        return len(self.kernels)

    @property
    def allocations(self):
        """Of any kind; 0 means that nothing asked for memory."""
        return self.device_mallocs + self.pool_requests + self.pinned_mallocs + self.pinned_requests


_open = {}


@contextmanager
def counting():
    counts = Counts()
    _open[id(counts)] = counts
    try:
        yield counts
    finally:
        del _open[id(counts)]


def count(name):
    for counts in list(_open.values()):
        setattr(counts, name, getattr(counts, name) + 1)


def count_card(index):
    for counts in list(_open.values()):
        counts.cards.add(index)


def count_launch(name, program=None):
    for counts in list(_open.values()):
        counts.kernels.append(name)
        if program:
            counts.programs.add((name, program))
