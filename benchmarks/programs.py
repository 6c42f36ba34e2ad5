"""The command, as whole processes, and the calls on models. These run on the CPU only."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import gpuloss as gl

from .harness import at_least, at_most, check, process_seconds

EXAMPLE = Path(__file__).parents[1] / "docs/examples/digits.npz"
WITH_PANDAS = """
import sys, pandas
from sklearn import metrics as m
table = pandas.read_csv(sys.argv[1])
y, p = table.pop("label"), table.to_numpy().squeeze()
predicted = p > 0.5 if p.ndim == 1 else p.argmax(1)
m.accuracy_score(y, predicted), m.balanced_accuracy_score(y, predicted), m.brier_score_loss(y, p)
m.precision_recall_fscore_support(y, predicted, average="macro")
if p.ndim == 1:
    m.roc_auc_score(y, p), m.average_precision_score(y, p)
else:
    m.top_k_accuracy_score(y, p, k=5)
print(m.log_loss(y, p))
"""
PEAK = (
    "import sys, gpuloss._cli.main as m; m.main(sys.argv[1:]); "
    "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
)


def _printed(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def _command(b, *arguments):
    return process_seconds("-m", "gpuloss", "evaluate", *map(str, arguments), repeats=1 if b.rehearsal else 3)


def example(b):
    seconds = _command(b, EXAMPLE, "--kind", "logits")
    b.record("command: the README's example", seconds, at_most("seconds", seconds, 1))


def large_file(b):
    y, scores = (a.numpy() for a in b.classes(b.size(500_000, 0), 1000))
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("scores.npy", "y.npy")]
        np.save(paths[0], scores), np.save(paths[1], y), os.sync()
        library, seconds = (
            b.time(partial(gl.evaluate, y, scores, kind="logits")),
            _command(b, *paths, "--kind", "logits"),
        )
        peak = 1024 * int(_printed("-c", PEAK, "evaluate", *paths, "--kind", "logits").split()[-1])
    targets = (
        at_most("seconds beyond the library call", seconds - library, 1.5),
        at_most("MB of peak resident memory", peak / 1e6, 400),
    )
    b.record("command: a 2 GB .npy", seconds, *targets, peers={"the library call": library})


def csv_file(b):
    import pandas

    for k in (1, 10):
        y, scores = b.classes(b.size(10**6, 0), k)
        table = pandas.DataFrame((scores.double().sigmoid() if k == 1 else scores.double().softmax(1)).numpy())
        table.columns = ["score"] if k == 1 else [f"p{i}" for i in range(k)]
        with tempfile.TemporaryDirectory() as folder:
            table.assign(label=y.numpy()).to_csv(path := Path(folder, "scores.csv"), index=False, float_format="%.9g")
            found = json.loads(_printed("-m", "gpuloss", "evaluate", path, "--kind", "probabilities", "--json"))
            check(found["metrics"]["log_loss"], _printed("-c", WITH_PANDAS, path))
            seconds, peer = (
                _command(b, path, "--kind", "probabilities"),
                process_seconds("-c", WITH_PANDAS, path, repeats=1 if b.rehearsal else 3),
            )
        b.record(
            f"command: a CSV of {len(y):,} rows and {k} scores",
            seconds,
            at_least("x pandas with scikit-learn", peer / seconds, 2),
            peers={"pandas with scikit-learn": peer},
        )


def models(b):
    from sklearn.datasets import make_classification
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_validate
    from sklearn.naive_bayes import GaussianNB

    names = {
        "accuracy": "accuracy",
        "f1": "f1_macro",
        "balanced_accuracy": "balanced_accuracy",
        "log_loss": "neg_log_loss",
        "roc_auc": "roc_auc_ovr",
    }
    for rows, learner in ((300, GaussianNB()), (b.size(100_000, 0), LogisticRegression())):
        X, y = make_classification(rows, 40, n_informative=20, n_classes=5, random_state=0)
        ours = partial(gl.validate, learner, X, y, StratifiedKFold(), names)
        theirs = partial(cross_validate, learner, X, y, scoring=names, cv=StratifiedKFold())
        check(ours().mean["roc_auc"], theirs()["test_roc_auc"].mean())
        seconds, peer = b.time(ours), b.time(theirs)
        b.record(
            f"validate {type(learner).__name__}, {rows:,} rows",
            seconds,
            at_least("x cross_validate", peer / seconds, 1),
            peers={"cross_validate": peer},
        )
    model = gl.fit(GaussianNB(), X, y)
    parts = b.time(lambda: gl.loss(y, model.estimator.predict_proba(X), "mincost", kind="probabilities"))
    seconds = b.time(partial(model.loss, X, y))
    b.record(
        "a loss on a model",
        seconds,
        at_most("x its prediction and the array call", seconds / parts, 1.2),
        resubstitution=b.time(model.resub_loss),
    )


JOBS = [example, large_file, csv_file, models]
