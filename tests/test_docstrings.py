"""What `help()` and an editor show: every name is described, the examples run, and the generated files are current."""

import doctest
import inspect
import re
import runpy
import subprocess
import sys

import jedi
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from samples import ROOT, small
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.externals._numpydoc.docscrape import NumpyDocString

import arraytree
from arraytree.public import ESTIMATORS
from arraytree.reference.attributes import ATTRIBUTES
from arraytree.reference.docstrings import attributes_of, literal, parameters_of, public_methods
from arraytree.reference.glossary import look_up
from arraytree.reference.methods import ARGUMENTS, RETURNS
from arraytree.reference.parameters import PARAMETERS

PUBLIC = [getattr(arraytree, name) for name in arraytree.__all__]
FUNCTIONS = [own for own in PUBLIC if inspect.isfunction(own)]
METHODS = public_methods(ESTIMATORS)


def each(things):
    return pytest.mark.parametrize("public", things, ids=lambda own: own.__qualname__)


def sections(public):
    return NumpyDocString(inspect.getdoc(public) or "")


@each([*ESTIMATORS, *FUNCTIONS, *METHODS])
def test_each_parameter_is_described_with_its_default(public):
    described, parameters = sections(public)["Parameters"], parameters_of(public)
    assert sections(public)["Summary"] != [""]
    assert [own.name for own in described] == [own.name for own in parameters]
    for own, parameter in zip(described, parameters, strict=True):
        assert own.desc, own.name
        default = "" if parameter.default is parameter.empty else literal(parameter.default)
        assert own.type.partition(", default=")[2] == default, own.name


@each([*FUNCTIONS, *METHODS])
def test_each_result_is_described(public):
    assert sections(public)["Returns"] or sections(public)["Yields"]


def with_every_attribute(kind):
    """A fit with the options that some attributes need."""
    model = small(kind, 20)
    options = {"bootstrap": True, "oob_score": True, "subsample": 0.5}
    options["init"] = DummyClassifier() if kind.__name__.endswith("Classifier") else DummyRegressor()
    options |= {"ccp_alpha": "cv", "cv": 2} if "cv" in model.get_params() else {}
    model.set_params(**{name: options[name] for name in options.keys() & model.get_params()})
    queries = {"qid": np.arange(40) // 5} if kind is arraytree.GradientBoostingRanker else {}
    return model.fit(pd.DataFrame({"x": np.arange(40.0) % 4}), np.arange(40) % 4 // 2, **queries)


@each(ESTIMATORS)
def test_the_described_attributes_are_those_of_a_fitted_estimator(public):
    model = with_every_attribute(public)
    present = {name for name in dir(model) if re.fullmatch("[a-z].*_", name) and hasattr(model, name)}
    assert {own.name for own in sections(public)["Attributes"]} == present


def test_the_described_members_of_a_tree_and_of_binned_data_exist():
    model, X, y = arraytree.DecisionTreeClassifier(), [[0], [1]], [0, 1]
    for own in (model.fit(X, y).tree_, arraytree.bin_table(model, X, y)):
        described = sections(type(own))["Attributes"] + sections(type(own))["Methods"]
        assert described
        assert [member.name for member in described if not hasattr(own, member.name)] == []


def test_every_description_is_used():
    used = set()
    for kind in ESTIMATORS:
        used |= {look_up(PARAMETERS, own.name, [kind.__name__]) for own in parameters_of(kind)}
        used |= set(attributes_of(kind.__name__))
    for method, owners in METHODS.items():
        used |= {look_up(ARGUMENTS, own.name, owners) for own in parameters_of(method)}
        used.add(look_up(RETURNS, method.__name__, owners))
    assert [(own.name, own.scope) for own in [*PARAMETERS, *ATTRIBUTES, *ARGUMENTS, *RETURNS] if own not in used] == []


@each(PUBLIC)
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg", "ignore::PendingDeprecationWarning")
def test_the_example_does_what_it_shows(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example, report = doctest.DocTestParser().get_doctest(inspect.getdoc(public), {}, public.__name__, None, 0), []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    results = runner.run(example, out=report.append)
    plt.close("all")
    assert results.attempted
    assert not results.failed, "".join(report)


def test_the_generated_files_are_current():
    generated = runpy.run_path(str(ROOT / "tools/make_docs.py"))["generated"]()
    assert [path.name for path, text in generated.items() if path.read_text("utf-8") != text] == [], "run `make docs`"


@pytest.mark.parametrize(
    "expression", ["RandomForestClassifier", "ExtraTreeRegressor", "GradientBoostingRegressor().fit", "shap_values"]
)
def test_an_editor_shows_what_help_does(expression, tmp_path, monkeypatch):
    monkeypatch.setattr(jedi.settings, "cache_directory", str(tmp_path))
    code, project = f"import arraytree\narraytree.{expression}", jedi.Project(ROOT)
    [found] = jedi.Script(code, project=project, environment=jedi.InterpreterEnvironment()).infer()
    assert found.docstring(raw=True).strip() == inspect.getdoc(eval(f"arraytree.{expression}")).strip()


def test_docstrings_that_python_has_stripped_are_left_alone():
    """A class stands in for the estimators, whose import under -OO would recompile every dependency."""
    code = """
from arraytree.reference.docstrings import complete_docstrings
class Stripped:
    "A summary."
    def __init__(self, max_depth=None): ...
complete_docstrings([Stripped])
print(Stripped.__doc__)
"""
    assert subprocess.check_output([sys.executable, "-OO", "-c", code], text=True).strip() == "None"
