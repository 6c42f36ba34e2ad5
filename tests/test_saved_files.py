"""A saved file is whole or refused, and a killed save leaves nothing behind for long."""

import contextlib
import fcntl
import io
import os
import pickle
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpuloss as gl
from gpuloss._atomic import replacing
from gpuloss._evaluation import saving

from .support.processes import start

NPY_HEADER_BYTES = 128


@pytest.fixture
def saved(tmp_path):
    """A file with a member of more than 4 KiB. zipfile reads a shorter one whole, and so always tests its checksum."""
    rng = np.random.default_rng(0)
    evaluator = gl.Evaluator(["roc_auc", "log_loss"], kind="logits", device="cpu")
    evaluator.update(rng.integers(2, size=1100), rng.normal(size=1100))
    evaluator.save(tmp_path / "state.npz")
    return tmp_path / "state.npz"


def contents(path):
    """Everything that was read, as bytes to compare; None if the file was refused."""
    try:
        return pickle.dumps(saving.read(path))
    except ValueError as error:
        assert "truncated, damaged" in str(error)
        return None


def data_offsets(path):
    """The offsets of the arrays' elements. All other bytes belong to zip or npy headers."""
    whole, offsets = path.read_bytes(), set()
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            first = whole.index(b"\x93NUMPY", member.header_offset)
            offsets.update(range(first + NPY_HEADER_BYTES, first + member.file_size))
    return offsets


def read_with_each_flip(path, flips):
    whole = path.read_bytes()
    with path.open("r+b") as file:
        for offset, bit in flips:
            os.pwrite(file.fileno(), bytes([whole[offset] ^ (1 << bit)]), offset)
            yield (offset, bit), contents(path)
            os.pwrite(file.fileno(), whole[offset : offset + 1], offset)


def test_every_flipped_bit_in_a_header_is_refused_or_harmless(saved):
    whole = contents(saved)
    headers = sorted(set(range(saved.stat().st_size)) - data_offsets(saved))
    flips = [(offset, bit) for offset in headers for bit in range(8)]
    assert whole is not None
    assert len(flips) > 5000
    assert [flip for flip, found in read_with_each_flip(saved, flips) if found not in (None, whole)] == []


def test_a_flipped_bit_in_the_data_is_refused(saved):
    flips = [(offset, offset % 8) for offset in sorted(data_offsets(saved))[::13]]
    assert {found for _, found in read_with_each_flip(saved, flips)} == {None}


def test_a_truncated_file_is_refused(saved):
    for length in range(saved.stat().st_size - 1, -1, -7):
        os.truncate(saved, length)
        assert contents(saved) is None


def test_lost_blanked_and_repeated_stretches_are_refused_or_harmless(saved):
    data, whole, rng = saved.read_bytes(), contents(saved), np.random.default_rng(0)
    for first, length in zip(rng.integers(len(data), size=100), rng.integers(1, 600, size=100), strict=True):
        stretch = data[first : first + length]
        for replacement in (b"", bytes(len(stretch)), rng.bytes(len(stretch)), stretch * 2):
            saved.write_bytes(data[:first] + replacement + data[first + length :])
            assert contents(saved) in (None, whole)


def test_a_lack_of_memory_is_not_called_damage(saved, monkeypatch):
    def no_memory(*_, **__):
        raise MemoryError

    monkeypatch.setattr(np.lib.format, "read_array", no_memory)
    with pytest.raises(MemoryError):
        gl.Evaluator.load(saved)


SAVE_THAT_PAUSES = """
import sys, numpy as np, gpuloss as gl
savez = np.savez
def savez_and_pause(*arguments, **arrays):
    savez(*arguments, **arrays)
    print("writing", flush=True)
    sys.stdin.readline()
np.savez = savez_and_pause
gl.Evaluator().save(sys.argv[1])
"""


@contextlib.contextmanager
def paused_save(path):
    with start("-c", SAVE_THAT_PAUSES, path, stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == "writing\n"
        yield process


def test_the_next_save_clears_up_after_a_killed_one_and_spares_a_live_one(tmp_path):
    (tmp_path / ".notes.tmp").touch()
    with paused_save(tmp_path / "live") as live:
        with paused_save(tmp_path / "step-1") as killed:
            killed.kill()
        assert len(os.listdir(tmp_path)) == 3
        gl.Evaluator().save(tmp_path / "step-2")
    assert live.returncode == 0
    assert sorted(os.listdir(tmp_path)) == [".notes.tmp", "live", "step-2"]


@pytest.mark.parametrize(("module", "step"), [(fcntl, "flock"), (os, "replace")])
def test_another_writer_may_come_just_before_the_lock_or_the_rename(module, step, tmp_path, monkeypatch):
    def after_another_writer(*arguments):
        monkeypatch.undo()
        gl.Evaluator().save(tmp_path / "other")
        getattr(module, step)(*arguments)

    monkeypatch.setattr(module, step, after_another_writer)
    with replacing(tmp_path / "own") as file:
        file.write(b"whole")
    assert (tmp_path / "own").read_bytes() == b"whole"
    assert sorted(os.listdir(tmp_path)) == ["other", "own"]


def test_threads_may_save_to_one_path(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: gl.Evaluator().save(tmp_path / "state"), range(100)))
    assert contents(tmp_path / "state") is not None
    assert os.listdir(tmp_path) == ["state"]


def test_without_file_locks_a_save_works_and_removes_no_draft(tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError("no locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    with replacing(tmp_path / "own"):
        gl.Evaluator().save(tmp_path / "other")
    assert sorted(os.listdir(tmp_path)) == ["other", "own"]


def test_file_objects_hold_the_same_state_and_stay_open(saved):
    with saved.open("rb") as file:
        evaluator = gl.Evaluator.load(file)
        assert not file.closed
    evaluator.save(buffer := io.BytesIO())
    assert dict(gl.Evaluator.load(buffer).result()) == dict(gl.Evaluator.load(saved).result())
    with pytest.raises(ValueError, match="not a whole file"):
        gl.Evaluator.load(io.BytesIO(buffer.getvalue()[:-30]))
