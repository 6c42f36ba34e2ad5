"""Under `shard`, the ranks together see each row once."""

import doctest
import json
import pickle

import numpy as np
import pytest

import gpuloss as gl

from .support.processes import ROOT, python

torch = pytest.importorskip("torch")


def test_lightning_validates_each_row_once_and_still_shards_training(tmp_path):
    pytest.importorskip("lightning")
    printed = python(ROOT / "tests/support/lightning_ranks.py", cwd=tmp_path, env={"MASTER_ADDR": "127.0.0.1"})
    (found,) = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    assert found["validated_rows"] == [65] * 4  # the sanity check, the epoch's end, and both calls of validate
    assert found["trained_rows"] == 33
    assert found["last"] == pytest.approx(found["in_one_process"], rel=1e-5)


@pytest.fixture
def second_of_three_ranks(monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda group: 1)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda group: 3)


def test_a_shard_is_a_sequence_of_row_numbers(second_of_three_ranks):
    shard = gl.distributed.shard(8)
    assert (list(shard), len(shard), shard[-1], list(shard[:2]), 4 in shard) == ([1, 4, 7], 3, 7, [1, 4], True)
    assert np.arange(8)[shard].tolist() == torch.arange(8)[shard].tolist() == [1, 4, 7]


def test_a_copy_in_a_worker_without_a_process_group_keeps_its_rows(second_of_three_ranks, monkeypatch):
    sent = pickle.dumps(torch.utils.data.Subset(range(8), gl.distributed.shard(8)))
    monkeypatch.undo()
    assert list(pickle.loads(sent)) == [1, 4, 7]


def test_the_examples_in_the_docstrings():
    failed, attempted = doctest.testmod(gl.distributed)
    assert attempted > 0
    assert failed == 0
