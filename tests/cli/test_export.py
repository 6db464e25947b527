"""`arraytree export`."""

import errno
import json
import os
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import treelite
from export.runtimes import connect, read_json
from samples import FORESTS, mixed, small, textbook

import arraytree

X, SCORE = mixed(60)


@pytest.fixture
def model(run):
    fitted = small(FORESTS[1]).fit(X, SCORE)
    fitted.save("model")
    return fitted


def from_sql(path, _):
    with connect("sqlite", X) as connection:
        return connection.execute(Path(path).read_text()).fetchall()


def from_treelite(path, model):
    return treelite.gtil.predict(treelite.Model.deserialize(path), arraytree.encode(model, X))


READERS = {
    "m.onnx": lambda path, model: onnxruntime.InferenceSession(path).run(None, arraytree.onnx_inputs(model, X)),
    "m.tl": from_treelite,
    "m.treelite": from_treelite,
    "M.SQL": from_sql,
    "m.json": lambda path, model: [
        read_json(json.loads(Path(path).read_text()), row)[1] for row in arraytree.encode(model, X)
    ],
}


@pytest.mark.parametrize("name", READERS)
def test_the_extension_chooses_the_format(run, model, name):
    assert run("export", "model", "-o", name) == (0, "", "")
    assert sorted(os.listdir()) == [name, "model"]
    np.testing.assert_allclose(np.ravel(READERS[name](name, model)), model.predict(X), rtol=1e-13)


def test_sql_for_postgres(run, model):
    assert run("export", "model", "-o", "m.sql", "--dialect", "postgres", "--table", "My rows")[0] == 0
    with connect("postgres", X, "My rows") as connection:
        found = connection.execute(Path("m.sql").read_text()).fetchall()
    np.testing.assert_allclose(np.ravel(found), model.predict(X), rtol=1e-13)


def test_the_flags_of_sql(run, model):
    flags = "--table", "my rows", "--schema", "main", "--keep", "few", "--keep", "flag", "--dialect", "duckdb"
    assert run("export", "model", "-o", "m.sql", *flags)[0] == 0
    expected = arraytree.to_sql(model, ("main", "my rows"), keep=["few", "flag"], dialect="duckdb")
    assert Path("m.sql").read_text() == expected + "\n"


@pytest.mark.parametrize("name", ["m.onnx", "m.tl", "m.sql", "m.json"])
def test_c45_needs_its_flag_and_a_refusal_keeps_the_old_file(run, name):
    arraytree.C45Classifier().fit(*textbook("play-tennis")).save("model")
    Path(name).write_text("old")
    status, _, errors = run("export", "model", "-o", name)
    assert (status, errors.count("\n"), "--assume-known" in errors, Path(name).read_text()) == (1, 1, True, "old")
    assert run("export", "model", "-o", name, "--assume-known")[0] == 0
    assert b"outlook" in Path(name).read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model"], "--output"),
        (["model", "-o", "m.pmml"], "end it in one of .onnx, .tl"),
        (["model", "-o", "m.json", "--keep", "a"], "--keep is only for SQL"),
        (["model", "-o", "m.sql", "--dialect", "oracle"], "dialect must be"),
        (["model", "-o", "m.sql", "--table", ""], "cannot be a name in SQL"),
        (["model", "-o", "absent/m.sql"], "there is no folder"),
        (["absent", "-o", "m.sql"], "No such file"),
        (["model", "-o", "m.onnx"], "extra `export`"),
    ],
)
def test_a_mistake_gets_one_line_and_no_file(run, model, monkeypatch, arguments, message):
    monkeypatch.setitem(sys.modules, "onnx", None)
    status, _, errors = run("export", *arguments)
    assert (status > 0, errors.count("\n"), os.listdir()) == (True, 1, ["model"])
    assert message in errors


def test_it_never_replaces_its_input(run, model):
    model.save("model.json")
    assert "also an input" in run("export", "model.json", "-o", "model.json")[2]


def test_a_full_disk_leaves_no_part_of_a_file(run, model, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    assert (run("export", "model", "-o", "m.json")[0], os.listdir()) == (1, ["model"])
