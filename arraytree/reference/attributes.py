"""The description of each attribute of a fitted estimator."""

from .glossary import read_entries

ATTRIBUTES = read_entries("""
n_features_in_ : int
    The number of features seen by `fit`.
feature_names_in_ : ndarray of str
    The names of the features. It exists only if all were strings, and it may be assigned to.
n_outputs_ : int
    The number of targets.
categories_ : list
    For each feature, its categories in the order of their codes, or `None` if it is not categorical.
feature_importances_ : ndarray of shape (n_features,)
    Each feature's fraction of the total decrease in impurity or, in a booster, of the total gain of the splits.
device_ : str
    The device on which the fit ran.
classes_ : ndarray of shape (n_classes,) @ classifiers
    The class labels, sorted. With several targets it is a list with an array for each.
n_classes_ : int @ classifiers
    The number of classes. With several targets it is an array with a number for each.
tree_ : Tree @ trees
    [The fitted tree](api.md#the-tree), as arrays with an item for each node.
max_features_ : int @ trees, GradientBoosting*
    The number of features drawn for each split.
ccp_alpha_ : float @ trees
    The penalty that cross-validation chose. It exists only with `ccp_alpha="cv"`.
cv_results_ : dict of ndarray @ trees
    The `ccp_alpha`, `n_leaves`, `train_risk`, `cv_error` and `cv_error_se` of each candidate subtree. It exists only
    with `ccp_alpha="cv"`.
estimators_ : list of estimators @ forests
    The fitted trees.
estimator_ : estimator @ forests
    An unfitted tree with the parameters of the forest's trees.
estimators_samples_ : list of ndarray @ forests
    For each tree, the indices of its training rows, each as often as it was drawn. The model file does not store it.
oob_score_ : float @ forests
    The out-of-bag score, which a quantile forest computes from its mean prediction. It exists only with `oob_score`.
oob_decision_function_ : ndarray of shape (n_samples, n_classes) @ RandomForestClassifier, ExtraTreesClassifier
    The out-of-bag probabilities of each training row. Several targets add a last axis, and are padded to the largest
    number of classes. It exists only with `oob_score`.
oob_prediction_ : ndarray of shape (n_samples,) @ RandomForest*Regressor, ExtraTrees*Regressor
    The out-of-bag prediction of each training row, with a column for each of several targets. It exists only with
    `oob_score`.
estimators_ : ndarray of shape (n_rounds, n_trees_per_iteration_) @ boosters
    The fitted trees, each a `DecisionTreeRegressor`. A leaf's value does not include the learning rate, a node's
    weight is its sum of hessians, and its impurity is the spread of the leaf values below it.
n_estimators_ : int @ GradientBoosting*
    The number of rounds that the model kept.
n_iter_ : int @ HistGradientBoosting*
    The number of boosting rounds that the model kept.
learning_rate_ : float @ GradientBoosting*
    The learning rate of the last round.
chosen_params_ : dict @ GradientBoosting*
    The values that the fit used for [the parameters that may be `"auto"`](boosting.md#the-defaults).
n_trees_per_iteration_ : int @ boosters
    The number of trees in a round: one for each of three or more classes or of several quantiles, and otherwise 1.
do_early_stopping_ : bool @ boosters
    Whether early stopping was on.
evals_result_ : dict @ boosters
    The training history, as `{set: {metric: array}}`, for the sets and metrics that `fit` was given. Each array has a
    value for every round that was run, including those after the best. It is empty without `eval_set` or `X_val`. It
    is saved with the model, and the model that `monitor` receives has the history so far.
train_score_ : ndarray of shape (n_estimators_,) @ GradientBoosting*
    The mean training loss after each round. As in scikit-learn, the log loss of two classes is doubled. The ranker's
    loss is 1 - NDCG.
validation_score_ : ndarray @ GradientBoosting*
    The validation loss after each round kept, on the scale of `train_score_`, or the score if `scoring` or the first
    `eval_metric` is not the loss. It is empty without a validation set.
train_score_ : ndarray @ HistGradientBoosting*
    The training score before the first round and after each. With `scoring="loss"` it is the negated loss (half the
    mean squared error, for squared error). It is empty without early stopping or a validation set.
validation_score_ : ndarray @ HistGradientBoosting*
    The validation score before the first round and after each, on the scale of `train_score_`. It is empty without a
    validation set.
oob_scores_ : ndarray of shape (n_estimators_,) @ GradientBoosting*
    The loss on the rows that each round left out. It exists only if `subsample` is below 1.
oob_score_ : float @ GradientBoosting*
    The last value of `oob_scores_`.
oob_improvement_ : ndarray of shape (n_estimators_,) @ GradientBoosting*
    The decrease of `oob_scores_` in each round.
init_ : estimator @ GradientBoostingClassifier, GradientBoostingRegressor
    The fitted clone of `init`. It exists only if `init` is an estimator.
is_categorical_ : ndarray of bool or None @ HistGradientBoosting*
    A mask of the categorical features, or `None` if there are none.
""")
