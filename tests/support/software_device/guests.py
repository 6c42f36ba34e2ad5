"""What the stand-ins for other libraries share. Each has streams and a pool of its own, made with CuPy."""

from contextlib import contextmanager

import cupy

from . import streams
from .cards import card_at, enter_context, exclusively, this_thread


@contextmanager
def on_card(index):
    """Unlike ``cupy.cuda.Device``, this creates no context on the card to which it returns."""
    card, has_context = this_thread.card, this_thread.has_context
    this_thread.card = card_at(index)
    try:
        yield
    finally:
        if this_thread.card is not card:
            this_thread.card, this_thread.has_context = card, has_context


@contextmanager
def on_stream(card, stream):
    """Make a stream current for CuPy, and then put back the caller's, however that was set."""
    with on_card(card):
        callers = cupy.cuda.get_current_stream()
        try:
            yield stream.use()
        finally:
            callers.use()


def submit(work):
    """Queue a Python function on CuPy's current stream."""
    handle = cupy.cuda.get_current_stream().ptr
    with exclusively():
        streams.find_on(enter_context(), handle).submit(work)
