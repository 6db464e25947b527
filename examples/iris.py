"""Iris: accuracy by depth, a drawn tree, its decision regions, and a forest's importances. Writes three pictures."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris
from sklearn.inspection import DecisionBoundaryDisplay

import arraytree

iris = load_iris()
X, y = iris.data, iris.target

models = {depth: arraytree.DecisionTreeClassifier(max_depth=depth).fit(X, y) for depth in (2, 3, 4)}
for depth, model in models.items():
    print(f"depth {depth}: training accuracy {model.score(X, y):.3f}")

arraytree.plot_tree(
    models[3], feature_names=iris.feature_names, class_names=iris.target_names, filled=True, rounded=True
)
plt.savefig("iris_tree.png", dpi=150)
plt.close()

petals = arraytree.DecisionTreeClassifier(max_depth=3).fit(X[:, 2:], y)
length, width = iris.feature_names[2:]
regions = DecisionBoundaryDisplay.from_estimator(
    petals, X[:, 2:], response_method="predict", grid_resolution=400, xlabel=length, ylabel=width, alpha=0.3
)
for label, name in enumerate(iris.target_names):
    regions.ax_.scatter(*X[y == label, 2:].T, s=16, label=name)
regions.ax_.legend()
plt.savefig("iris_regions.png", dpi=150)
plt.close()

forest = arraytree.RandomForestClassifier(random_state=0).fit(X, y)
arraytree.plot_importances(forest, feature_names=iris.feature_names)
plt.savefig("iris_importances.png", dpi=150)
