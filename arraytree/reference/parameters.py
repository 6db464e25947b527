"""The description of each parameter of the estimators' constructors. Defaults come from their signatures."""

from .glossary import read_entries

_COMMON = """
max_bins : int, "auto" or None
    The maximum number of bins of a numeric feature, from 2 to 65,535. Splits are searched between bins, and `None`
    gives each distinct value its own. `"auto"` is `None` for ID3, for C4.5 and for any other single tree on up to
    10,000 rows, and 255 otherwise.
categorical_features : list of str or int, boolean mask or "from_dtype"
    The features to treat as categorical, by name, by index or as a mask. Columns of a categorical dtype and
    [most columns of text](input.md#automatic-column-handling) are categorical without being listed.
class_weight : dict, list of dicts, str or None
    The weight of each class, as `{label: weight}`, which multiplies the sample weights. `"balanced"` weights classes
    inversely to their frequency, and a forest's `"balanced_subsample"` does that in each bootstrap sample. Several
    targets take a list with a dict for each, and for them `"balanced_subsample"` means `"balanced"`.
monotonic_cst : array-like of int, dict or None
    A monotonic constraint for each feature, or a dict of them by name: 1 if the prediction may only increase with
    the feature, -1 if it may only decrease, and 0 for no constraint. In binary classification it applies to the
    probability of the second class. Missing values are not constrained, and a constrained ordered categorical is
    split only in its order. Unordered categories, three or more classes and several targets are not supported.
random_state : int, RandomState or None
    The seed of every random choice. An int gives the same model on every run.
device : str
    Where to fit and predict: `"cpu"`, `"cuda"`, or `"cuda:N"` for GPU number N. `"auto"`
    [uses a GPU](gpu.md#choosing-the-device) if X is already on one or the job is large, and otherwise the CPU.
n_jobs : int or None
    The number of threads, which a single tree uses too. `None` and -1 mean [all cores](limits.md#the-process), and
    -2 all but one.
verbose : int
    With 1, `fit` shows a progress bar on standard error, and a booster reports the values that it chose for `"auto"`.
"""

_GROWTH = """
criterion : str @ CART and forest classifiers
    The impurity that splits reduce: `"gini"`, or `"entropy"` and its synonym `"log_loss"`.
criterion : str @ CART and forest regressors
    The loss that splits reduce: `"squared_error"` (or its synonym `"friedman_mse"`), `"absolute_error"`, whose leaves
    predict the median, or `"poisson"`, the Poisson deviance, for targets that are not negative.
splitter : {"best", "random"}
    `"best"` tries every split of each candidate feature, and `"random"` tries one random split of each.
categorical_split : {"subset", "one_vs_rest", "multiway"}
    [How a categorical feature is split](textbook.md#splits-on-categories): into the best two groups of categories,
    into one category and the rest, or into a branch for each. Several targets and `"absolute_error"` need `"subset"`.
max_features : int, float, {"sqrt", "log2"} or None
    The number of features drawn at random as candidates for each split. A float is a fraction of the features,
    `"sqrt"` and `"log2"` are those functions of their number, and `None` is all of them. More are drawn as long as
    all the candidates are constant in the node.
max_depth : int or None
    The maximum number of splits between the root and a leaf. `None` sets no limit.
max_leaf_nodes : int or None
    The maximum number of leaves of a tree, which then grows best first (leaf-wise). `None` sets no limit.
min_samples_split : int or float
    The minimum number of training rows that a node needs to be split. A float is a fraction of all rows.
min_samples_leaf : int or float
    The minimum number of training rows in a leaf. A float is a fraction of all rows.
min_weight_fraction_leaf : float
    The minimum fraction of the total sample weight in a leaf, up to 0.5.
min_impurity_split : float or None
    A node whose impurity is below this value is not split. Several targets and `"absolute_error"` do not support it.
min_loss_decrease : float
    The minimum decrease in impurity times sample weight that a split must achieve. For squared error, that is the
    decrease in the sum of squared errors.
min_impurity_decrease : float
    The minimum decrease in impurity that a split must achieve, weighted by the node's fraction of the total sample
    weight.
"""

_PRUNING = """
ccp_alpha : float or "cv"
    The penalty for each leaf in [cost-complexity pruning](textbook.md#cost-complexity-pruning). A larger value prunes
    more. In a single tree, `"cv"` chooses it by cross-validation, with the one-standard-error rule.
ccp_risk : {"impurity", "error"}
    The cost that pruning weighs against `ccp_alpha`: the leaves' impurity, as in scikit-learn, or their training
    error, as in Breiman's CART and rpart.
cv : int, cross-validation splitter or iterable
    The folds for `ccp_alpha="cv"`: their number, a scikit-learn splitter, or a list of (train, test) row indices.
"""

_FORESTS = """
n_estimators : int @ forests
    The number of trees.
bootstrap : bool
    Whether each tree is trained on rows drawn with replacement, instead of on all rows. A row is drawn with a
    probability proportional to its sample weight.
max_samples : int, float or None
    The size of each bootstrap sample. A float is a fraction of the total sample weight or of the number of rows,
    whichever is larger, and `None` is the number of rows. It needs `bootstrap=True`.
oob_score : bool or callable
    Whether to compute the out-of-bag score, for which each row is predicted by the trees that did not draw it. The
    metric is accuracy or R2, unless this is a function `(y_true, y_pred) -> score`. It needs `bootstrap=True`.
warm_start : bool @ forests
    Whether `fit` keeps the existing trees and adds more, up to `n_estimators`. The targets and a regression
    criterion cannot change between the fits, nor can a quantile forest's rows.
default_quantiles : float, list of float or "mean"
    The quantile or quantiles, from 0 to 1, that `predict` returns unless it is given others. `"mean"` gives the
    prediction of an ordinary forest.
"""

_QUINLAN = """
criterion : {"gain", "gain_ratio"} @ ID3Classifier
    Whether [ID3](textbook.md#id3) chooses splits by information gain or by gain ratio. The ratio gives the plain,
    unpruned C4.5 of the textbooks.
min_gain : float
    A node is not split if its best information gain in bits, or its best gain ratio, is below this value.
confidence : float
    The confidence level of [C4.5's pruning](textbook.md#c45), above 0 and up to 0.5. A lower value prunes more. It is
    J48's option `-C`.
min_samples_leaf : int or float @ C45Classifier
    The minimum sample weight that at least two branches of a split must have, where a row of weight 2 counts as two
    rows. It is J48's option `-M`.
prune : bool
    Whether to apply C4.5's error-based pruning. `False` is J48's option `-U`.
subtree_raising : bool
    Whether pruning may replace a node with its largest branch. `False` is J48's option `-S`.
"""

_BOOSTERS = """
loss : str or callable @ boosted classifiers
    [The objective](boosting.md#losses): `"log_loss"`, or for two classes `"exponential"`, which is AdaBoost's. A
    custom objective is a function `(y, raw) -> (gradient, hessian)` of the class indices and the raw predictions,
    which returns two arrays in the shape of `raw`. The model file does not store the function.
loss : str or callable @ boosted regressors
    [The objective](boosting.md#losses): `"squared_error"` for the mean, `"absolute_error"` for the median, `"huber"`
    for a mean that discounts outliers, or `"quantile"`. `"poisson"` (counts), `"gamma"` (positive amounts) and
    `"tweedie"` (amounts with exact zeros) have a log link. A custom objective is a function
    `(y, raw) -> (gradient, hessian)` of the targets and the raw predictions, which returns two arrays in the shape of
    `raw`. The model file does not store the function.
alpha : float or list of float
    With `loss="quantile"`, the quantile to predict, between 0 and 1. An increasing list fits several quantiles of one
    target, whose predictions are sorted so that they never cross. With `loss="huber"`, the quantile of the absolute
    residuals beyond which the loss is linear.
quantile : float, list of float or None
    The quantile to predict, between 0 and 1, which `loss="quantile"` requires. An increasing list fits several, whose
    predictions never cross. With `loss="huber"`, the quantile of the absolute residuals beyond which the loss is
    linear, where `None` means 0.9.
tweedie_power : float
    The variance power of `loss="tweedie"`, strictly between 1 (Poisson) and 2 (gamma).
ndcg_at : int
    The number of top positions of each query that count in NDCG, for training, early stopping and `score`.
n_estimators : int or "auto" @ GradientBoosting*
    The number of boosting rounds, or their maximum with early stopping. `"auto"`
    [chooses it](boosting.md#how-many-rounds), up to about 600 at the usual learning rates, by a trial fit on part of
    the rows or by early stopping. It is 100 under 100 rows or with `early_stopping=False`. A number also switches the
    other `"auto"` parameters to [fixed, conventional values](boosting.md#the-defaults), and `chosen_params_` reports
    them all.
max_iter : int
    The number of boosting rounds, or their maximum with early stopping.
learning_rate : float or "auto" @ GradientBoosting*
    The factor that shrinks each tree's leaf values. `"auto"` is chosen together with `n_estimators="auto"`, and is 0.1
    with a given number of rounds or with early stopping.
learning_rate : float @ HistGradientBoosting*
    The factor that shrinks each tree's leaf values. A lower rate needs more rounds.
grow_policy : {"auto", "depthwise", "symmetric", "mixed"}
    [The kind of tree](boosting.md#kinds-of-tree). In a `"depthwise"` tree each node takes its own best split, in a
    `"symmetric"` (oblivious) tree all nodes of a level share one split, and `"mixed"` alternates the two. `"auto"` is
    usually `"mixed"` with `n_estimators="auto"`, and otherwise `"depthwise"`.
random_strength : float or "auto"
    The scale of the random noise that is added to the scores of candidate splits, to reduce overfitting. `"auto"` is
    usually 2 with `n_estimators="auto"`, and otherwise 0.
path_smooth : float or "auto"
    Shrinks each node's value toward its parent's, as if it had this many more rows with the parent's value. `"auto"`
    is usually 40 with `n_estimators="auto"`, and otherwise 0.
max_depth : int, "auto" or None @ GradientBoosting*
    The maximum depth of a tree, where `None` sets no limit. Symmetric trees need 16 or less. `"auto"` is usually 9
    with `n_estimators="auto"` and otherwise 6, but sets no limit if `max_leaf_nodes` is given.
min_samples_leaf : int, float or "auto" @ GradientBoosting*
    The minimum number of training rows in a leaf, or as a float their fraction. `"auto"` is usually 1 with
    `n_estimators="auto"`, and otherwise 5, or fewer on a tiny table.
min_child_weight : float
    The minimum sum of hessians in a leaf, as in XGBoost.
min_weight_fraction_leaf : float @ GradientBoosting*
    The minimum fraction of the total sample weight in a leaf, up to 0.5. For a loss whose hessians vary, such as
    `"log_loss"`, `"poisson"` or `"gamma"`, it is a fraction of the rows.
min_impurity_decrease : float @ GradientBoosting*
    The minimum gain of a split, divided by the total sample weight. For squared error, that is the decrease in the
    mean squared error.
l2_regularization : float
    The L2 penalty on leaf values, which is added to a leaf's sum of hessians. It is XGBoost's `reg_lambda`.
l1_regularization : float
    The L1 penalty on leaf values, which shrinks a leaf's sum of gradients toward 0. It is XGBoost's `reg_alpha`.
subsample : float
    The probability with which each row takes part in a round.
colsample_bytree : float
    The fraction of the features that is drawn at random for each tree.
colsample_bytree : float or "auto" @ GradientBoostingRanker
    The fraction of the features that is drawn for each tree. `"auto"` draws half of them, but at least 32.
max_features : int, float, {"sqrt", "log2"} or None @ GradientBoosting*
    The number of features drawn at random for each split, of which those that `colsample_bytree` gave the tree are
    tried. A float is a fraction of the features, and `None` is all of them.
max_features : float @ HistGradientBoosting*
    The fraction of the features drawn at random as candidates for each split.
interaction_cst : list of lists, {"pairwise", "no_interactions"} or None
    Groups of features, by name or index, that may interact: each path from a root to a leaf uses features of only one
    group. The features in no group form one more. `"pairwise"` allows any two features on a path (for up to about
    1,400 features), and `"no_interactions"` only one, which makes the model additive.
init : estimator, "zero" or None
    The prediction that boosting starts from. `None` is the best constant, and `"zero"` a raw prediction of 0. An
    estimator is cloned, fitted on X, and supplies its predictions. It needs X in memory, and the model then cannot be
    exported, explained with SHAP or written by `save`.
warm_start : bool @ boosters
    Whether `fit` keeps the existing rounds and adds more, up to the number now set. After a change of `scoring` or
    `loss`, the scores of the earlier rounds are NaN.
early_stopping : bool or "auto" @ GradientBoosting*
    Whether to [stop](boosting.md#early-stopping) when the validation score no longer improves, and keep the rounds up
    to the best. `"auto"` turns it on if `fit` gets `eval_set` or `X_val`, or if `n_iter_no_change` is set.
early_stopping : bool or "auto" @ HistGradientBoosting*
    Whether to stop when the validation score no longer improves, and keep the rounds up to the best. `"auto"` turns it
    on if `fit` gets `eval_set`, `X_val` or more than 10,000 rows.
validation_fraction : float, int or None
    The fraction, or as an int the number, of training rows [held out](boosting.md#which-rows-are-held-out) for early
    stopping if `fit` gets no validation set. With `None`, early stopping uses the score on the training rows.
scoring : str, callable or None
    The metric of early stopping: `"loss"` for the training objective, a scikit-learn scorer or its name (such as
    `"roc_auc"`), or `None` for the estimator's `score` method.
n_iter_no_change : int or None
    Early stopping ends the fit after this many rounds without improvement. `None` means 30, or more if the learning
    rate is under 0.1.
tol : float
    The amount by which the validation score must improve for early stopping to count it as an improvement.
criterion : str @ GradientBoosting*
    It has no effect, and exists so that [code written for scikit-learn](moving.md#from-scikit-learn) runs.
ccp_alpha : float @ GradientBoosting*
    It must be 0, and exists so that code written for scikit-learn runs. Use `min_impurity_decrease` to prevent weak
    splits.
"""

# By the heading under which docs/api.md lists them.
SECTIONS = {
    "Every estimator": read_entries(_COMMON),
    "Growing a tree": read_entries(_GROWTH),
    "Pruning": read_entries(_PRUNING),
    "Forests": read_entries(_FORESTS),
    "ID3 and C4.5": read_entries(_QUINLAN),
    "Boosters": read_entries(_BOOSTERS),
}
PARAMETERS = [entry for entries in SECTIONS.values() for entry in entries]
