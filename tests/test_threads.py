"""The pool of threads, while Python shuts down and under interrupts."""

import itertools
import signal
import sys
import threading
import time

import pytest

from gpuloss._backend import threads

from .support.processes import python

LARGE_CALL = """
import atexit, threading

def large_call():
    import numpy as np, gpuloss as gl
    y = np.arange(1_200_000) % 2
    scores = np.stack([1.0 - y, y, y / 2], axis=1)
    report = gl.evaluate(y, scores, "accuracy", kind="logits", device="cpu", confidence_level=0.9, n_resamples=20)
    print(report["accuracy"], gl.roc_auc(y, y * 0.5, device="cpu"))

def after_the_main_thread():
    threading.main_thread().join()
    large_call()
"""


@pytest.mark.parametrize("before", ["", "import gpuloss", "large_call()"], ids=["nothing", "import", "call"])
@pytest.mark.parametrize(
    "late", ["atexit.register(large_call)", "threading.Thread(target=after_the_main_thread).start()"]
)
def test_a_large_call_after_the_main_thread_has_ended(late, before):
    program = f"{LARGE_CALL}\n{before}\n{late}" if "Thread" in late else f"{LARGE_CALL}\n{late}\n{before}"
    printed = python("-c", program, env={"GPULOSS_THREADS": "3"})
    assert printed.splitlines() == ["1.0 1.0"] * (2 if before == "large_call()" else 1)


def test_an_unfinished_iterator_does_not_hang_the_exit():
    program = """
import time
from gpuloss._backend import threads
unfinished = threads.imap(time.sleep, [0.01, 0.01] + [0.1] * 20)
print(next(unfinished))
"""
    assert python("-c", program, env={"GPULOSS_THREADS": "3"}) == "None\n"


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setattr(threads, "count", lambda: 3)
    pool = threads._Pool()
    monkeypatch.setattr(threads, "_pool", lambda: pool)
    yield
    pool._stop()


def test_the_caller_does_the_work_if_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    monkeypatch.setattr(threads, "_pool", threads._Pool)
    assert list(threads.imap(abs, range(20))) == list(range(20))


def test_an_exit_on_a_worker_reaches_the_caller():
    both_running = threading.Barrier(2)

    def exit_on_a_worker(_):
        both_running.wait()
        if threading.current_thread().name.startswith("gpuloss"):
            sys.exit(3)

    with pytest.raises(SystemExit):
        list(threads.imap(exit_on_a_worker, range(2)))


def interrupt_before_line(number):
    """A trace function that interrupts the thread once it has run so many lines of the pool's code."""
    lines = itertools.count()

    def trace(frame, event, _):
        if frame.f_code.co_filename != threads.__file__:
            return None
        if event == "line" and next(lines) == number:
            raise KeyboardInterrupt
        return trace

    return trace


def test_an_interrupt_at_any_line_leaves_nothing_running():
    events, interrupted = [], 0

    def work(item):
        events.append("start")
        time.sleep(0.001)
        events.append("end")

    for line in range(200):
        tracer = sys.gettrace()
        sys.settrace(interrupt_before_line(line))
        try:
            list(threads.imap(work, range(12)))
        except KeyboardInterrupt:
            interrupted += 1
        finally:
            sys.settrace(tracer)
        seen = list(events)
        assert list(threads.imap(abs, range(12))) == list(range(12))
        assert events == seen
        assert seen.count("start") == seen.count("end")
    assert interrupted > 100


def test_repeated_interrupts_wait_for_the_workers():
    caller, started, finished = threading.current_thread(), threading.Event(), []
    only_one = threading.Lock()

    def work(_):
        if threading.current_thread() is caller:
            started.wait()
        elif only_one.acquire(blocking=False):
            started.set()
            for _ in range(3):
                time.sleep(0.05)
                signal.pthread_kill(caller.ident, signal.SIGINT)
            time.sleep(0.05)
            finished.append(True)

    with pytest.raises(KeyboardInterrupt):
        list(threads.imap(work, range(4)))
    assert finished
