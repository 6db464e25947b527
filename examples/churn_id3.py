"""ID3 on a table of 15 customers: the working of its first split, the tree, and its rules."""

import csv
from pathlib import Path

import arraytree

with Path(__file__).with_name("churn.csv").open(encoding="utf-8") as file:
    (*names, _), *rows = csv.reader(file)
X, y = [row[:-1] for row in rows], [row[-1] for row in rows]

scores = arraytree.split_scores(X, y)
print(f"entropy of the classes: {scores.entropy:.3f} bits")
for name, own in zip(names, scores.features.values(), strict=True):
    print(f"{name}: gain {own.information_gain:.3f}, gain ratio {own.gain_ratio:.3f}")

model = arraytree.ID3Classifier().fit(X, y)
print(arraytree.export_text(model, feature_names=names, X=X))
print(arraytree.export_rules(model, feature_names=names))
print("a woman of low activity:", model.predict([["female", "low"]])[0])
