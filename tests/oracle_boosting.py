"""A plain float64 booster with exact cuts and no bins. It shares no code with arraytree."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax


def weighted_quantile(values, weights, share):
    return np.quantile(values, share, weights=weights, method="inverted_cdf")


@dataclass
class Booster:
    loss: str
    n_estimators: int
    learning_rate: float
    max_depth: int
    min_samples_leaf: int = 1
    min_child_weight: float = 0.0
    l1_regularization: float = 0.0
    l2_regularization: float = 0.0
    alpha: float = 0.5
    max_leaf_nodes: int = None
    grow_policy: str = "depthwise"

    def baseline(self, y, w):
        if self.loss in ("log_loss", "exponential"):
            logs = np.log(np.bincount(y, w)) / (2 if self.loss == "exponential" else 1)
            return logs[1:] - logs[0] if len(logs) == 2 else logs - logs.mean()
        if self.loss in ("absolute_error", "huber", "quantile"):
            return [weighted_quantile(y, w, self.alpha if self.loss == "quantile" else 0.5)]
        mean = np.average(y, weights=w)
        return [np.log(mean) if self.loss in ("poisson", "gamma", "tweedie") else mean]

    def derivatives(self, y, margins, limit):
        if self.loss == "log_loss":
            two = margins.shape[1] == 1
            probabilities = expit(margins) if two else softmax(margins, axis=1)
            return probabilities - (y[:, None] == np.arange(margins.shape[1]) + two), probabilities * (
                1 - probabilities
            )
        y, ones = y[:, None], np.ones_like(margins)
        if self.loss == "poisson":
            return np.exp(margins) - y, np.exp(margins)
        if self.loss == "tweedie":  # at the power 1.5
            root = np.exp(margins / 2)
            return root - y / root, (root + y / root) / 2
        if self.loss == "exponential":
            losses = np.exp((1 - 2 * y) * margins)
            return (1 - 2 * y) * losses, losses
        if self.loss == "gamma":
            return 1 - y / np.exp(margins), y / np.exp(margins)
        gradients = {
            "squared_error": margins - y,
            "absolute_error": np.sign(margins - y),
            "quantile": np.where(y == margins, 0, (y < margins) - self.alpha),
            "huber": np.clip(margins - y, -limit, limit),
        }
        return gradients[self.loss], ones

    def step(self, g, h):
        return -np.sign(g.sum()) * max(abs(g.sum()) - self.l1_regularization, 0) / (h.sum() + self.l2_regularization)

    def score(self, g, h):
        return self.step(g, h) ** 2 * (h.sum() + self.l2_regularization)

    def best_split(self, X, g, h, rows):
        """The gain, and the rows of each side."""
        best = 0.0, None
        for values in X[rows].T:
            for cut in np.unique(values[~np.isnan(values)]):
                for left in (values <= cut, ~(values > cut)):
                    sides = rows[left], rows[~left]
                    if all(self.is_large(side, h) for side in sides):
                        gain = sum(self.score(g[s], h[s]) for s in sides) - self.score(g[rows], h[rows])
                        best = max(best, (gain, sides), key=lambda split: split[0])
        return best

    def is_large(self, rows, h):
        return len(rows) >= self.min_samples_leaf and h[rows].sum() >= self.min_child_weight

    def symmetric_leaves(self, X, g, h):
        """Every level takes the cut of the highest total gain. A node that it would leave too small a side stops."""
        level, leaves = [np.arange(len(X))], []
        cuts = [
            left
            for values in X.T
            for cut in np.unique(values[~np.isnan(values)])
            for left in (values <= cut, ~(values > cut))
        ]

        def sides_of(rows, left):
            sides = rows[left[rows]], rows[~left[rows]]
            return sides if all(self.is_large(side, h) for side in sides) else ()

        def gain(left):
            split = [(rows, sides) for rows in level if (sides := sides_of(rows, left))]
            return sum(sum(self.score(g[s], h[s]) for s in sides) - self.score(g[r], h[r]) for r, sides in split)

        for _ in range(self.max_depth):
            if gain(left := max(cuts, key=gain)) <= 1e-9:
                break
            nodes, level = level, []
            for rows in nodes:
                goes_on = self.min_samples_leaf == 1 and len(set(left[rows])) == 1
                level += sides_of(rows, left) or [rows] * goes_on
                leaves += [rows] * (not sides_of(rows, left) and not goes_on)
        return leaves + level

    def leaves(self, X, g, h):
        if self.grow_policy == "symmetric":
            return self.symmetric_leaves(X, g, h)

        def leaf(rows, depth):
            return rows, depth, *(self.best_split(X, g, h, rows) if depth < self.max_depth else (0.0, None))

        leaves = [leaf(np.arange(len(X)), 0)]
        while len(leaves) != self.max_leaf_nodes and max(gain for _, _, gain, _ in leaves) > 1e-9:
            _, depth, _, sides = leaves.pop(np.argmax([gain for _, _, gain, _ in leaves]))
            leaves += [leaf(side, depth + 1) for side in sides]
        return [rows for rows, *_ in leaves]

    def value(self, residuals, w, g, h, limit):
        if self.loss in ("absolute_error", "quantile"):
            return weighted_quantile(residuals, w, self.alpha if self.loss == "quantile" else 0.5)
        if self.loss == "huber":
            median = weighted_quantile(residuals, w, 0.5)
            return median + np.average(np.clip(residuals - median, -limit, limit), weights=w)
        return self.step(g, h)

    def margins(self, X, y, w):
        """[rows, outputs], of the training rows."""
        margins = np.tile(self.baseline(y, w), (len(y), 1)).astype(float)
        for _ in range(self.n_estimators):
            residuals = y - margins[:, 0]
            limit = weighted_quantile(np.abs(residuals), w, self.alpha)
            gradients, hessians = (w[:, None] * terms for terms in self.derivatives(y, margins, limit))
            for output, (g, h) in enumerate(zip(gradients.T, hessians.T, strict=True)):
                for rows in self.leaves(X, g, h):
                    value = self.value(residuals[rows], w[rows], g[rows], h[rows], limit)
                    margins[rows, output] += self.learning_rate * value
        return margins
