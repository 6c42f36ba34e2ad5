"""Under `shard`, or with `gpuloss.torch.Metric` in Lightning, the ranks together count each row once."""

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
    assert found["trained_rows"] == 2 * 33
    sanity_check, two_epochs, padded, sharded, dropping_last, flattened = [40], [65, 65], [65], [65], [65, 60], [130]
    assert found["validated_rows"] == sanity_check + two_epochs + padded + sharded + dropping_last + flattened
    whole = found["in_one_process"]
    for run in ("fit", "only_padding_in_last_batch", "sharded"):
        assert {name: found[run][name] for name in whole} == pytest.approx(whole, rel=1e-6)
    assert {"train_brier_step", "train_brier_epoch"} <= set(found["fit"])
    assert all(name.startswith("network.") for name in found["checkpoint"])
    assert "sampler=gpuloss.distributed.shard(dataset)" in found["refusal"]
    assert found["advice_followed"] is None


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
