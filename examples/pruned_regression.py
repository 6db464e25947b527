"""A regression tree that fits the noise, and two ways to prune it. Writes pruned_regression.png."""

import matplotlib.pyplot as plt
import numpy as np

import arraytree

rng = np.random.default_rng(0)
X = rng.uniform(0, 6, (2_600, 1))
y = np.sin(X[:, 0]) + rng.normal(0, 0.35, len(X))
train, held_out, test = slice(400), slice(400, 600), slice(600, None)

full = arraytree.DecisionTreeRegressor().fit(X[train], y[train])
models = {
    "unpruned": full,
    "pruned on held-out rows": full.pruned_on(X[held_out], y[held_out]),
    "pruned by cross-validation": arraytree.DecisionTreeRegressor(ccp_alpha="cv").fit(X[train], y[train]),
}

grid = np.linspace(0, 6, 1_000)[:, None]
figure, axes = plt.subplots(1, 3, figsize=(12, 3.5), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    print(f"{name}: {model.get_n_leaves()} leaves, test R2 {model.score(X[test], y[test]):.3f}")
    ax.scatter(X[train], y[train], s=6, color="silver")
    ax.plot(grid, model.predict(grid))
    ax.set_title(f"{name}, {model.get_n_leaves()} leaves")
figure.savefig("pruned_regression.png")
