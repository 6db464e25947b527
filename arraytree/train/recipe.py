"""The parameters that a booster chooses for itself, and the values that "auto" gives them."""

import math
from typing import Any, NamedTuple

DEPTHWISE, SYMMETRIC, MIXED = GROW_POLICIES = "depthwise", "symmetric", "mixed"
USUAL_RATE, USUAL_DEPTH = 0.1, 6
FEW_QUERIES_DEPTH = 5  # of a ranker that has too few queries for a trial
MIXED_DEPTH = 6  # the most levels of the symmetric trees among mixed ones
MOST_SYMMETRIC_DEPTH = 16
LEAF_ROWS, LEAST_LEAVES = 5, 16  # a plain leaf has so many rows, or fewer to allow so many leaves
# These lie on a plateau of held-out loss over public tables. Deeper trees gain a little, and predict too slowly.
ACCURATE_DEPTH, PATH_SMOOTH, RANDOM_STRENGTH = 9, 40.0, 2.0
ROUNDS_SCALE = 70  # a fit takes so many rounds for the square root of its shrinkage: the sum of their rates
# From LARGE_ROWS, a lower rate than USUAL_RATE gains little, and there is time for it only within FEW_ROUNDS.
LARGE_ROWS, FEW_ROUNDS = 1_000_000, 60


class Recipe(NamedTuple):
    """Each field is the estimator's parameter of that name."""

    learning_rate: float
    grow_policy: str
    max_depth: int | None
    min_samples_leaf: float
    path_smooth: float
    random_strength: float

    def is_symmetric(self, round_number: int) -> bool:
        return self.grow_policy == SYMMETRIC or (self.grow_policy == MIXED and round_number % 2 == 1)

    def symmetric_depth(self, max_leaf_nodes: int | None) -> int:
        """0 if no tree is symmetric."""
        if self.grow_policy == DEPTHWISE:
            return 0
        by_leaves = max_leaf_nodes and int(max_leaf_nodes).bit_length() - 1
        limits = self.max_depth, by_leaves, MIXED_DEPTH * (self.grow_policy == MIXED)
        depth = min((int(limit) for limit in limits if limit), default=None)
        if depth is None or depth > MOST_SYMMETRIC_DEPTH:
            raise ValueError(
                f"a symmetric tree doubles its leaves at each level; set max_depth to {MOST_SYMMETRIC_DEPTH} or less"
            )
        return depth


def plain_recipe(given: dict[str, Any], rows: int, max_leaf_nodes: int | None) -> Recipe:
    """For a given number of rounds: ordinary trees, but for the parameters that are `given`."""
    policy = given.get("grow_policy", DEPTHWISE)
    least_rows = min(LEAF_ROWS, max(1, rows // LEAST_LEAVES)) if policy == DEPTHWISE else 1
    depth = None if max_leaf_nodes else USUAL_DEPTH
    return Recipe(USUAL_RATE, policy, depth, least_rows, 0.0, 0.0)._replace(**given)


def accurate_recipe(given: dict[str, Any], max_leaf_nodes: int | None, may_mix: bool) -> Recipe:
    """For as many rounds as it takes. Each tree is weak or noisy in its own way, and their errors average out."""
    policy = given.get("grow_policy", MIXED if may_mix else DEPTHWISE)
    depth = None if max_leaf_nodes else USUAL_DEPTH if policy == SYMMETRIC else ACCURATE_DEPTH
    return Recipe(USUAL_RATE, policy, depth, 1, PATH_SMOOTH, RANDOM_STRENGTH)._replace(**given)


def noisy_recipe(plain: Recipe, given: dict[str, Any]) -> Recipe:
    """The same for leaves that take quantiles. They need several rows, and smoothing would pull them to a mean."""
    return plain._replace(random_strength=RANDOM_STRENGTH)._replace(**given)


def rounds_and_rate(shrinkage: float, rows: int, most_rounds: int) -> tuple[int, float]:
    """Whose product is `shrinkage`. More rounds at a lower rate average more noise, and cost time."""
    least_rate = USUAL_RATE * math.sqrt(min(rows / LARGE_ROWS, 1))
    affordable = min(max(shrinkage / least_rate, FEW_ROUNDS), most_rounds)
    rounds = math.ceil(min(ROUNDS_SCALE * math.sqrt(shrinkage), affordable))
    return rounds, float(f"{shrinkage / rounds:.3g}") if rounds else USUAL_RATE
