"""Model files that were cut or altered: each is refused, or is a sound model."""

import json
import struct

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file
from samples import EVERY, FORESTS, QUINLAN, TREES, mixed, model_bytes, small, target_for

import arraytree
from arraytree.model import model_file


def save_small(kind, tmp_path):
    X, score = mixed(120, categories=5 if kind in QUINLAN else 12)
    small(kind, 2, max_depth=4).fit(X, np.digitize(score, [0, 2])).save(tmp_path / "m")
    return tmp_path / "m", X


@pytest.fixture
def saved(tmp_path):
    return save_small(arraytree.RandomForestClassifier, tmp_path)


def test_a_cut_or_altered_file_is_refused(saved):
    path, _ = saved
    whole = path.read_bytes()
    data_start = 8 + struct.unpack("<Q", whole[:8])[0]
    cut = [whole[:size] for size in range(0, len(whole), 37)]
    places = [*range(0, data_start - 8, 7), *range(data_start, len(whole))]
    for content in cut + [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]:
        path.write_bytes(content)
        with pytest.raises(arraytree.ModelFileError):
            arraytree.load(path)


def rewritten(path, change):
    """A copy of the file, changed and given a checksum that matches."""
    with safe_open(path, "np") as file:
        header = json.loads(file.metadata()["arraytree"])
        tensors = {name: file.get_tensor(name) for name in list(file.keys())}
    change(header, tensors)
    header["checksum"] = model_file._checksum(header, tensors)
    save_file(tensors, path.with_name("changed"), {"arraytree": json.dumps(header)})
    return path.with_name("changed")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("feature", 7),
        ("branches", 0),
        ("branches", 1),
        ("leaf_classes", 3),
        ("leaf_sizes", 0),
        ("categories", 12),
        ("node_counts", 255),
        ("leaf_weights", 0),
    ],
)
def test_an_index_out_of_range_is_refused_despite_its_checksum(saved, name, value):
    with pytest.raises(arraytree.ModelFileError, match="damaged"):
        arraytree.load(rewritten(saved[0], lambda _, tensors: tensors[name].put(0, value)))


@pytest.mark.parametrize("formats", [[[99, {}]], [["0", {}]], [[0, {"decimal": 1}]], [[0, "."]], [[0]], {"0": {}}])
def test_malformed_column_formats_are_refused(saved, formats):
    with pytest.raises(arraytree.ModelFileError, match="damaged"):
        arraytree.load(rewritten(saved[0], lambda header, _: header.update(formats=formats)))


JUNK = [
    None,
    -1,
    0,
    2**70,
    1e308,
    "x",
    [],
    [[]],
    {},
    {"a": 1},
    [None],
    1.5,
    True,
    {"float": "nan"},
    "multiway",
    "fractional",
]


def alter_header(rng, header):
    """Replace, drop or repeat one value, at any depth."""
    holder, key = header, rng.choice(list(header))
    while isinstance(holder[key], list | dict) and holder[key] and rng.random() < 0.7:
        holder = holder[key]
        key = rng.choice(list(holder)) if isinstance(holder, dict) else rng.integers(len(holder))
    if (draw := rng.random()) < 0.15:
        del holder[key]
    elif draw < 0.3 and isinstance(holder, list):
        holder.append(holder[key])
    else:
        holder[key] = JUNK[rng.integers(len(JUNK))]


def alter_array(rng, tensors):
    """Change one value, which may close a cycle or claim a huge size, and perhaps the array's type, shape or order."""
    name = rng.choice([name for name in sorted(tensors) if len(tensors[name])])
    with np.errstate(all="ignore"):
        values = tensors[name].astype(rng.choice([tensors[name].dtype] * 3 + [np.uint32, np.int64, np.float64]))
        value = rng.choice([0, 1, 2, 3, 200, 2**31, 2**32 - 1, -1, 1.7e308, 5e-324, np.inf, np.nan])
        values[rng.integers(len(values)) :][: rng.choice([1, 1, 3])] = np.array(value).astype(values.dtype)
    shapes = [values[:-1], values[:0], values[None], np.array(values[0]), np.tile(values, 2), rng.permutation(values)]
    tensors[name] = values if rng.random() < 0.6 else shapes[rng.integers(len(shapes))]


def assert_sound(model, path):
    """It predicts, explains and saves. Its names and kinds may be others than before."""
    schema = model._schema
    columns = [
        [*schema.categories[column][:2], None, None, None][:3] if column in schema.categories else [0, 1, None]
        for column in range(model.n_features_in_)
    ]
    X = np.array(columns, object).T
    assert np.isfinite(model.feature_importances_).all()
    if hasattr(model, "classes_"):
        np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert len(model.predict(X)) == 3
    assert arraytree.export_text(model._members()[-1])
    model.save(path)
    assert model_bytes(arraytree.load(path)) == model_bytes(model)


@pytest.mark.filterwarnings("ignore:.*never out of bag", "ignore:overflow")
@pytest.mark.parametrize("kind", EVERY)
def test_any_change_gives_a_sound_model_or_a_clear_error(kind, tmp_path):
    (X, score), path = mixed(120, categories=5), tmp_path / "m"
    extras = {"oob_score": True, "bootstrap": True} if kind in FORESTS else {"ccp_alpha": "cv"} if kind in TREES else {}
    small(kind, 2, max_depth=4, **extras).fit(X, target_for(kind, score)).save(path)
    rng, outcomes = np.random.default_rng(EVERY.index(kind)), set()

    def change(header, tensors):
        alter_header(rng, header) if rng.random() < 0.4 else alter_array(rng, tensors)

    for _ in range(int(__import__("os").environ.get("N", 150))):
        try:
            model = arraytree.load(rewritten(path, change))
        except arraytree.ModelFileError:
            outcomes.add("refused")
        else:
            assert_sound(model, tmp_path / "again")
            outcomes.add("sound")
    assert outcomes == {"refused", "sound"}


@pytest.mark.parametrize("claim", [2**63, 2**40, 10**8 + 1])
def test_a_huge_size_in_the_files_own_header_is_refused(saved, claim):
    path, whole = saved[0], saved[0].read_bytes()
    size = struct.unpack("<Q", whole[:8])[0]
    listing = json.loads(whole[8 : 8 + size])
    listing["feature"] |= {"shape": [claim], "data_offsets": [0, claim]}
    text = json.dumps(listing).encode()
    for content in (struct.pack("<Q", claim) + whole[8:], struct.pack("<Q", len(text)) + text + whole[8 + size :]):
        path.write_bytes(content)
        with pytest.raises(arraytree.ModelFileError):
            arraytree.load(path)


def test_a_later_version_says_to_upgrade(saved):
    with pytest.raises(arraytree.ModelFileError, match=r"version 99.*upgrade"):
        arraytree.load(rewritten(saved[0], lambda header, _: header.update(format_version=99)))
