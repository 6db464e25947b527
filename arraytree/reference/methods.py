"""The description of each argument of the estimators' methods, and of what each method returns."""

from .glossary import read_entries

ARGUMENTS = read_entries("""
X : array-like of shape (n_samples, n_features)
    [The features](input.md): an array, a pandas, Polars or Arrow table, a sparse matrix, a CUDA array, an Arrow
    dataset, a Dask collection or a `BinnedData`. Text, categories, dates and missing values need no encoding.
y : array-like of shape (n_samples,) or (n_samples, n_targets), or str
    [The targets](input.md#targets): class labels or numbers. CART trees, random forests, extra trees and
    `GradientBoostingRegressor` take several targets. If X is an Arrow dataset or a Dask frame, this may be the name of
    one of its columns, or a list of names.
y : array-like of shape (n_samples,) or str @ GradientBoostingRanker
    The relevance of each row, as a whole number from 0 to 31, where higher is more relevant. If X is an Arrow dataset
    or a Dask frame, this may be the name of one of its columns.
sample_weight : array-like of shape (n_samples,), str or None
    [The weight of each row](input.md#sample-weights), which must not be negative, or the name of a column of an Arrow
    dataset or a Dask frame. `None` weights all rows equally.
offset : float, array-like of shape (n_samples,) or (n_samples, n_outputs), str or None
    [A known term](input.md#offsets) that is added to each row's raw prediction, like XGBoost's `base_margin`. For a
    loss with a log link, pass the logarithm of the exposure. It may name a column of an Arrow dataset or a Dask frame.
    A model that was fitted with an offset needs one to predict and to score, where 0 means none.
qid : array-like of shape (n_samples,) or str
    [The query ID of each row](input.md#query-ids), which is required, or the name of a column of an Arrow dataset or a
    Dask frame. The rows of a query need not be adjacent, and there may be up to 65,536 of them.
eval_set : list of (X, y) pairs, dict or None
    Validation sets to evaluate after each round, for `evals_result_`. Those in a list are named `"validation_0"`,
    `"validation_1"` and so on, and a dict maps names of your own to pairs. The last set decides early stopping, which
    it turns on under `early_stopping="auto"`.
eval_metric : str, callable, list, dict or None
    The metrics to evaluate on each validation set: the name of a scikit-learn scorer (such as `"roc_auc"`,
    `"neg_log_loss"` or `"neg_root_mean_squared_error"`), `"loss"` for the training objective, a scorer from
    `make_scorer`, a function `(estimator, X, y) -> score`, or a list or a dict by name of these. The first decides
    early stopping. Higher scores are better, as in scikit-learn, except that a lower `"loss"` is better. A function
    of `sklearn.metrics` works too. Your own function `(y_true, y_pred)` gets a classifier's probabilities, and cannot
    decide early stopping. `None` uses the estimator's `scoring`, and setting both is an error.
eval_metric : str, callable, list, dict or None @ GradientBoostingRanker
    The metrics to evaluate on each validation set: `"ndcg"`, `"ndcg@K"` for the top K positions, `"loss"` for the
    training objective, a function `(estimator, X, y) -> score`, or a list or a dict by name of these. The first
    decides early stopping. Higher scores are better, except that a lower `"loss"` is better. `None` means `"loss"`.
sample_weight_eval_set : list or None
    The sample weights of the sets in `eval_set`, with one item for each set.
offset_eval_set : list or None
    The offsets of the sets in `eval_set`, with one item for each set.
qid_eval_set : list or None
    The query IDs of the sets in `eval_set`, with one item for each set.
X_val : array-like or None
    The features of a single validation set. With `y_val` it is short for `eval_set=[(X_val, y_val)]`, and giving both
    forms is an error.
y_val : array-like, str or None
    The targets of `X_val`.
sample_weight_val : array-like, str or None
    The sample weights of `X_val`.
offset_val : float, array-like, str or None
    The offsets of `X_val`, which are required if `offset` is given.
qid_val : array-like, str or None
    The query IDs of `X_val`, which are required with it.
monitor : callable or None
    A callback that is called after each round as `monitor(i, model, {})`, with the round's index from 0 and the model
    so far. The fit stops if it returns `True`.
quantiles : float, list of float, "mean" or None
    The quantile or quantiles to predict, from 0 to 1, or `"mean"` for the mean. `None` uses `default_quantiles`.
ccp_alpha : float
    The penalty for each leaf. A larger value prunes more, and a value below the model's own restores nothing.
params : keyword arguments
    The new values of constructor parameters, for `set_params`.
path : str or path-like
    The file to write. An existing file is replaced.
check_input : bool
    It is accepted for compatibility with scikit-learn and ignored, since the input is always checked.
""")

RETURNS = read_entries("""
fit : self
    The fitted estimator.
predict : ndarray of shape (n_samples,) @ classifiers
    The most probable class of each row, or the first of them on a tie. Several targets have a column each.
predict : ndarray of shape (n_samples,) or (n_samples, n_quantiles) @ quantile forests
    The requested quantile or the mean for each row. A list of quantiles gives a column for each.
predict : ndarray of shape (n_samples,) @ regressors
    The prediction for each row. Several targets, or a booster's several quantiles, have a column each.
predict : ndarray of shape (n_samples,) @ GradientBoostingRanker
    The ranking score of each row. Within a query, a higher score ranks first.
predict_proba : ndarray of shape (n_samples, n_classes)
    The probability of each class, in the order of `classes_`. Several targets give a list with an array for each.
predict_log_proba : ndarray of shape (n_samples, n_classes)
    The natural logarithm of `predict_proba`.
decision_function : ndarray of shape (n_samples,) or (n_samples, n_classes)
    The raw predictions. For two classes they are the log odds of the second (half of that with the exponential loss),
    and for more they are each class's logit.
staged_predict : ndarray
    The result of `predict` after each round in turn.
staged_predict_proba : ndarray
    The result of `predict_proba` after each round in turn.
staged_decision_function : ndarray
    The result of `decision_function` after each round in turn.
score : float @ classifiers
    The accuracy. With several targets, a row counts as correct only if all its labels are.
score : float @ regressors
    R2, averaged over the targets. For a model that predicts a list of quantiles, it is the mean fraction of their
    pinball losses that the model explains.
score : float @ GradientBoostingRanker
    The mean over the queries of NDCG at `ndcg_at`. A query with no relevant row scores 1.
apply : ndarray of shape (n_samples,) @ trees
    The index of each row's leaf, or of the multiway split that has no branch for the row.
apply : ndarray of shape (n_samples, n_estimators) @ forests
    The index of each row's leaf in each tree.
apply : ndarray of shape (n_samples, n_rounds) @ boosters
    The index of each row's leaf in each round. Classifiers and several quantiles add a last axis, for the trees of a
    round.
decision_path : sparse matrix of shape (n_samples, n_nodes) @ trees
    A CSR matrix with a 1 for each node that a row passes through.
decision_path : tuple of (sparse matrix, ndarray) @ forests
    A CSR matrix with a 1 for each node of each tree that a row passes through, and the column at which each tree's
    nodes start.
get_depth : int
    The largest number of splits between the root and a leaf.
get_n_leaves : int
    The number of leaves.
cost_complexity_pruning_path : Bunch
    For [each subtree that pruning can give](textbook.md#cost-complexity-pruning), its penalty in `ccp_alphas`, its
    cost by `ccp_risk` in `impurities`, and its size in `n_leaves`.
pruned : estimator
    A copy with the trees that a fit with this `ccp_alpha` would give. Quantile forests do not support it.
pruned_on : estimator
    A copy without the splits that [do not lower the error on these rows](textbook.md#reduced-error-pruning): the
    misclassified weight, or the loss of the regression criterion. Quantile forests do not support it.
set_params : self
    The estimator, with the new parameters. They take effect at the next `fit`, and `device` and `n_jobs` at once.
save : None
    It writes [the model file](format.md), which `arraytree.load` reads.
""")
