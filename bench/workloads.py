"""What is timed beside the peers: a list of tables, models and programs."""

from pathlib import Path
from typing import NamedTuple

import tables
from programs import CATBOOST, LIGHTGBM, ONE_THREAD, ONEDAL, OURS, QUANTISED, SKLEARN, SYMMETRIC, XGBOOST, Model


class Synthetic(NamedTuple):
    share: float = 1  # of --rows, or 0 for 1,000 rows whatever that is
    classes: int = 2
    columns: int = 28

    def load(self, rows, most_real_rows):
        """The split, its number of classes, and its name."""
        own = max(int(rows * self.share), 200) if self.share else 1_000
        test_rows = min(max(own // 5, min(rows, 10_000)), 200_000)
        target = {0: ", regression", 2: ""}.get(self.classes, f", {self.classes} classes")
        split = tables.synthetic(own, self.classes, test_rows, columns=self.columns)
        return split, self.classes, f"{own:,} x {self.columns:,}{target}"


class Words(NamedTuple):
    """A sparse table of text."""

    share: float = 0.06
    columns: int = 10_000
    words: int = 50

    def load(self, rows, most_real_rows):
        own = max(int(rows * self.share), 200)
        return tables.word_counts(own, self.columns, self.words, own // 3), 2, f"{own:,} x {self.columns:,}, sparse"


class File(NamedTuple):
    path: Path
    target: str = "target"
    task: str | None = None

    def load(self, rows, most_real_rows):
        split, classes = tables.prepared(*tables.read(self.path, self.target, most_real_rows), self.task)
        name = self.path.stem if self.target == "target" else f"{self.target} in {self.path.name}"
        return split, classes, f"{name}, {len(split.y):,} x {split.X.shape[1]:,}"


class Workload(NamedTuple):
    name: str
    table: Synthetic | Words | File
    model: Model
    programs: tuple[str, ...]
    too_slow: tuple[str, ...] = ()  # those of its programs that only --slow-peers runs
    headline: bool = False  # it is drawn in the chart
    serving: bool = False  # one row is predicted too, and the model's file is measured


def describe(model):
    size = f"{model.leaves} leaves" if model.leaves else f"depth {model.depth}" if model.depth else "full depth"
    kind = {"tree": "one tree", "forest": f"forest, {model.trees} trees", "booster": f"boosting, {model.trees} rounds"}
    return f"{kind[model.kind]}, {size}"


FORESTS = OURS, ONEDAL, SKLEARN
LEAF_WISE = OURS, QUANTISED, LIGHTGBM, XGBOOST
BOOSTERS = *LEAF_WISE, SKLEARN, CATBOOST, SYMMETRIC
TREES = OURS, LIGHTGBM, XGBOOST, ONEDAL, CATBOOST, SKLEARN

MAIN, LONG, WIDE, SMALL = Synthetic(), Synthetic(10), Synthetic(0.1, columns=1_000), Synthetic(0)
CLASSES, REGRESSION = Synthetic(0.1, classes=26), Synthetic(classes=0)
FLIGHTS, ADULT, DIAMONDS, FARS, LETTER = (
    File(tables.real_path(name)) for name in ("flights", "adult", "diamonds", "fars", "letter")
)
FOREST, DEFAULT_FOREST = Model("forest", 20, 16), Model("forest", 100)
BOOSTER, BEST_FIRST = Model("booster", 100, 8), Model("booster", 100, leaves=31)

# On the costly shapes, the trees and rounds are so few that no peer takes much over a minute on two cores.
WORKLOADS = [
    Workload("tree", MAIN, Model("tree", depth=10), (OURS, ONE_THREAD, *TREES[1:]), headline=True),
    Workload("forest", MAIN, FOREST, (OURS, ONE_THREAD, *FORESTS[1:]), headline=True),
    Workload("forest-full", MAIN, Model("forest", 20), FORESTS, headline=True, serving=True),
    Workload("boost", MAIN, BOOSTER, (OURS, ONE_THREAD, *BOOSTERS[1:]), headline=True, serving=True),
    Workload("long-forest", LONG, Model("forest", 4, 16), FORESTS, too_slow=(SKLEARN,)),
    Workload("long-boost", LONG, Model("booster", 10, 8), BOOSTERS, too_slow=(SKLEARN, CATBOOST)),
    Workload("wide-forest", WIDE, FOREST, FORESTS),
    Workload("wide-boost", WIDE, Model("booster", 10, 8), BOOSTERS, too_slow=(SKLEARN, CATBOOST)),
    Workload("classes-forest", CLASSES, FOREST, FORESTS),
    Workload("classes-boost", CLASSES, Model("booster", 10, 8), BOOSTERS),
    Workload("regression-forest", REGRESSION, FOREST, FORESTS, too_slow=(SKLEARN,)),
    Workload("regression-boost", REGRESSION, Model("booster", 30, 8), BOOSTERS),
    Workload("small-forest", SMALL, DEFAULT_FOREST, FORESTS),
    Workload("small-boost", SMALL, BOOSTER, BOOSTERS),
    Workload("sparse-forest", Words(), Model("forest", 10), (OURS, SKLEARN)),
    Workload("sparse-boost", Words(), Model("booster", 30, 6), LEAF_WISE),
    Workload("flights-forest", FLIGHTS, DEFAULT_FOREST, FORESTS),
    Workload("flights-boost", FLIGHTS, BOOSTER, BOOSTERS, headline=True),
    Workload("flights-leaves", FLIGHTS, BEST_FIRST, LEAF_WISE),
    Workload("adult-boost", ADULT, BOOSTER, LEAF_WISE),
    Workload("adult-leaves", ADULT, BEST_FIRST, LEAF_WISE),
    Workload("diamonds-forest", DIAMONDS, DEFAULT_FOREST, FORESTS),
    Workload("diamonds-boost", DIAMONDS, BOOSTER, LEAF_WISE),
    Workload("diamonds-leaves", DIAMONDS, BEST_FIRST, LEAF_WISE),
    Workload("fars-forest", FARS, DEFAULT_FOREST, FORESTS),
    Workload("letter-forest", LETTER, DEFAULT_FOREST, FORESTS),
]


def own_workloads(table):
    return [
        Workload("own-forest", table, FOREST, FORESTS, headline=True, serving=True),
        Workload("own-boost", table, BOOSTER, BOOSTERS, headline=True, serving=True),
    ]
