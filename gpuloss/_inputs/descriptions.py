"""What the parameters that several calls share mean, in numpydoc form."""

import re

_TEXT = """\
y : array
    The true labels: column indices, booleans, -1/+1, or the names in `classes`.
scores : array
    The shape of `y` and then a column for each class; or the shape of `y`, for one score, which is
    that of the second of two classes, or for predicted labels. It is read in place, on its device.
metrics : str, Loss, or a list of them, optional
    By default, those of the usual ones that `kind` allows. A `Loss` is one of your own; the names are:

    - of decisions: accuracy, top5_accuracy (any k), balanced_accuracy, precision, recall,
      specificity, npv, f1 (any beta, as f0.5), iou, mcc, kappa, kappa_linear, kappa_quadratic,
      classiferror, classifcost
    - of whole multilabel rows: subset_accuracy, precision_at_5, recall_at_5 (any k)
    - of probabilities: log_loss, crossentropy, perplexity, brier, entropy, ece, top_label_ece, mincost;
      and of two classes, calibration_slope and calibration_intercept
    - of margins: binodeviance, exponential, hinge, multiclass_hinge, logit, quadratic, edge
    - against a `reference`: kl, reverse_kl, kl_p99 (any percentile), kl_max, agreement, flips,
      soft_log_loss, log_loss_change, perplexity_ratio
    - of ranks: roc_auc, average_precision, break_even, expected_cost, equal_error_rate, aurc; and in
      constant memory, binned_roc_auc and binned_average_precision
    - with an average named: f1_macro, f1_micro, f1_weighted, f1_samples, and so for the other rates;
      roc_auc_macro, roc_auc_micro, roc_auc_weighted, average_precision_macro, average_precision_micro
      and average_precision_weighted
    - attributes of the report: confusion, calibration, quantile_calibration, roc_curve, pr_curve,
      cost_curve, risk_curve, decision_curve
by : array, mapping of arrays, or data frame, optional
    A group for each row. Each group gets a report of its own, in ``report.groups``. A mapping or a data
    frame gives several groupings, which are reported each on its own, in ``report.groupings``.
worst : int, default 0
    How many of the rows of highest loss to list in ``report.worst``. The loss is your own `Loss` if one is among
    the metrics; otherwise the log loss, the negative margin or the error, as `kind` allows.
average : {"macro", "weighted", "micro", None}, default "macro"
    Several classes are each ranked against the rest. "macro" is the mean of their values, "weighted"
    weighs each by its rows, "micro" ranks all scores as one problem, and None gives each class's value.
bins : int, default 15
    The number of equal-width bins of confidence, for ``ece`` and calibration.
positive : class name, optional
    The positive one of two classes; by default the second. Rates, areas, curves, calibration,
    `threshold` and a cost's "fn" and "fp" all follow it. Among more classes, or multilabel labels,
    it is the one that a curve sets against the rest.
confidence_level : float
    The coverage of the intervals, such as 0.95.
n_resamples : int, default 1000
    The number of replicates, where the bootstrap is used.
rng : int or numpy.random.Generator, optional
    Seeds the random draws.
kind : {"logits", "probabilities", "decision", "labels", "log_likelihood"}, optional
    What the scores are; "decision" means signed scores, "labels" hard predictions, and "log_likelihood"
    the true class's log-probability. It is never guessed, and is needed only where the answer depends on it.
classes : list or mapping, optional
    The class names in column order, or a mapping such as label2id or id2label; for one score,
    (negative, positive). Named columns are matched to them by name.
names : list or mapping, optional
    What results call integer labels: a name for each class, or a mapping such as id2label.
    Columns that have these names are matched to their labels.
weights : array, optional
    A weight for each row, not negative.
prior : "empirical", "uniform", array or mapping, default "empirical"
    The share of each class. Rows are reweighted to it.
score_prior : "uniform", array or mapping, optional
    The prior that the probabilities were trained under. They are first shifted to `prior`.
temperature : float, optional
    The logits are first divided by it; see `fit_temperature`.
reference : array, optional
    Another model's scores, or soft labels, in the shape of `scores`. `y` may then be None.
reference_kind : str, optional
    What the reference is; by default `kind`. `temperature` and `score_prior` leave the reference as it is.
cost : array or mapping, optional
    ``cost[true, predicted]``; or for two classes, such as ``{"fn": 500, "fp": 5}``, where "tp" and "tn"
    may be given too, and be negative. In `evaluate`, `loss`, `predict`, `compare` and `validate`, each of
    those may be one for each row. It never changes accuracy or the confusion matrix.
threshold : float or array, optional
    A row is positive if its score is at least this; or at most this, if there is one score and
    `positive` is the first class. One value, or one for each multilabel label.
ignore : label or list of labels, optional
    Rows with these labels, which may be NaN, are left out.
average_over : list of class names, optional
    The classes, or multilabel labels, that enter averages. Unlike `ignore`, it leaves out no row.
clusters : array, optional
    An identifier for each row. Intervals and tests treat rows that share one as dependent.
class_axis : int or None, default -1
    The axis of `scores` that holds the classes; None for one score in each element.
multilabel : bool, default False
    Whether `y` holds 0/1 in the shape of the scores. Metrics are then averaged over the labels.
device : "auto", "cpu", "cuda" or "cuda:1", default "auto"
    Where to compute. "auto" follows the scores, and the variable GPULOSS_DEVICE.
X : array or data frame
    The features, with a row for each label. A data frame's columns are matched to those of training by name.
score_transform : str or callable, optional
    Applied to the model's scores: "logit", "doublelogit", "invlogit", "symmetric", "symmetriclogit",
    "sign", "ismax", "symmetricismax", "softmax" or "none".
"""

DESCRIPTIONS = {entry.partition(" ")[0]: entry for entry in re.split(r"\n(?=\w)", _TEXT.rstrip())}
DESCRIPTIONS["training"] = f"""\
classes : list, optional
    The order of the classes in scores, priors and costs; for two, (negative, positive). By default
    that of scikit-learn, which is sorted.
positive : class name, optional
    The positive one of two classes. Precision, recall, curves, thresholds and a cost's "fn" and "fp"
    need it, unless `classes` is given or the labels are 0/1, -1/+1 or booleans.
weights : array, optional
    A weight for each row, for training and for evaluation on those rows.
{DESCRIPTIONS["prior"]}
{DESCRIPTIONS["cost"]}
{DESCRIPTIONS["score_transform"]}
kind : "logits", "probabilities" or "decision", optional
    Which scores to take from the model, and what they are. By default that depends on its family."""
