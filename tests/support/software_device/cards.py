"""The cards, and which of them each thread is on."""

import gc
import threading
from contextlib import contextmanager
from dataclasses import dataclass

from .counts import count_card
from .errors import Code, DeviceError

NAME = "Software device (not a GPU)"
CUDA_VERSION = 13000
PROCESSORS = 2
MOST_SHARED_BYTES = 48 << 10


@dataclass(eq=False)
class Card:
    index: int
    memory_size: int = 8 << 30
    compute_capability: int = 90
    used_bytes: int = 0


CARDS = [Card(0), Card(1)]


class _ThisThread(threading.local):
    card = CARDS[0]
    has_context = False


this_thread = _ThisThread()
_lock = threading.RLock()


def card_at(index):
    if not 0 <= index < len(CARDS):
        raise DeviceError(Code.InvalidDevice, f"there is no card {index}")
    return CARDS[index]


def enter_context():
    """The current card. As in CUDA's runtime, a call that needs its context creates that."""
    this_thread.has_context = True
    count_card(this_thread.card.index)
    return this_thread.card


def require_context():
    """The current card, for the driver's calls, which create no context."""
    if not this_thread.has_context:
        raise DeviceError(Code.DeviceUninitialized, "this thread has no current context")
    return enter_context()


@contextmanager
def exclusively():
    """One caller at a time. A garbage collection would be a second one, since it frees device memory."""
    with _lock:
        collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if collecting:
                gc.enable()
