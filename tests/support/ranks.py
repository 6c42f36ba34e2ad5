"""What each of three Gloo ranks runs: ``-m tests.support.ranks RANK STORE``. Prints its findings as JSON."""

import json
import os
import sys

import numpy as np
import torch.distributed as dist

import gpuloss as gl

rank = int(sys.argv[1])
dist.init_process_group("gloo", f"file://{sys.argv[2]}", rank=rank, world_size=3)
found = {"shard": list(gl.distributed.shard(range(7)))}


def failure(call):
    try:
        call()
    except ValueError as error:
        return str(error)


own = [slice(0, 3), slice(0), slice(3, 5)][rank]
tied = gl.Evaluator(["roc_auc", "log_loss"], kind="logits", confidence_level=0.9)
if rank != 1:
    tied.update([1, 1, 0, 1, 0][own], [2, 2, 2, 1, 0][own], by=list("aabcc")[own])
found["tied"], found["again"] = (gl.distributed.result(tied).to_dict() for _ in range(2))

unlike = gl.Evaluator(kind="logits")
unlike.update([0], np.zeros((1, 3 + rank // 2)))
found["unlike"] = failure(lambda: gl.distributed.result(unlike))
found["empty"] = failure(lambda: gl.distributed.result(gl.Evaluator()))


def bad_batch():
    with gl.distributed.shared_errors():
        gl.Evaluator(kind="logits", device="cpu").update([0], [np.nan if rank == 2 else 0])


def flagged_on_the_device():
    import cupy

    evaluator = gl.Evaluator(kind="logits")
    evaluator.update(cupy.asarray([0, 5 * (rank == 1)]), cupy.zeros((2, 3)))
    gl.distributed.result(evaluator)


found["bad_batch"] = failure(bad_batch)
if os.environ["GPULOSS_DEVICE"] == "cuda":
    found["flagged"] = failure(flagged_on_the_device)
print(json.dumps(found))
dist.destroy_process_group()
