import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import StandardScaler

from cvx_trimdre import (
    L1,
    ElasticNet,
    GroupLasso,
    ModelFileError,
    RBFFeatures,
    RobustDensityRatio,
    SquaredL2,
    TrimmedDensityRatio,
    load,
    plots,
)
from cvx_trimdre.model_file.codec import decode
from cvx_trimdre.model_file.migrations import from_version_1, from_version_2
from cvx_trimdre.model_file.saving import checksum
from cvx_trimdre.weighting.model import FittedModel


def table(seed, shift, n=300):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": random.normal(shift, size=n),
            "pay": random.lognormal(shift, 1.2, n),
            "town": random.choice(["Köln", "<b>", "=1+1"], n),
            "band": pd.cut(random.random(n), [0, 0.4, 1]),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(99, size=n), "D"),
        }
    )


def dirty(frame, code):
    frame = frame.assign(constant=1.0)
    frame.loc[:9, "x"], frame.loc[10:19, "x"], frame.loc[20:22, "x"] = np.nan, 99, code
    return frame


P, Q = table(0, 0.4), table(1, 0)
DIRTY_P, DIRTY_Q = dirty(P, -999), dirty(Q, 1e6)
DIRTY_P.loc[30:32, "town"] = "new"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.fixture(scope="module")
def fitted():
    return RobustDensityRatio().fit_samples(P, Q)


@pytest.fixture
def saved(fitted, path):
    fitted.save(path)
    return path


@pytest.mark.parametrize(
    "model",
    [
        RobustDensityRatio(),
        RobustDensityRatio(penalty=None),
        RobustDensityRatio(penalty=ElasticNet(0.01, 0.3), features="quadratic"),
        RobustDensityRatio(penalty=SquaredL2(0.01), features="rbf"),
        RobustDensityRatio(penalty=SquaredL2(0.01), features=RBFFeatures(20, 2.0)),
        TrimmedDensityRatio(penalty=L1(0.01, weights=range(1, 9), radius=5)),
        TrimmedDensityRatio(penalty=GroupLasso(0.01, list("abcccdde")), numerator_label="p"),
        TrimmedDensityRatio(penalty=SquaredL2(0.1), features="quadratic"),
        TrimmedDensityRatio(penalty=SquaredL2(0.01), features=RBFFeatures(20)),
    ],
)
def test_a_loaded_model_predicts_the_same_to_the_last_digit(model, path):
    p, q = (DIRTY_P, DIRTY_Q) if isinstance(model, RobustDensityRatio) else (P, Q)
    if model.features == "quadratic":
        p, q = p.drop(columns="day"), q.drop(columns="day")
    model = clone(model).fit_samples(p, q)
    model.save(path)
    loaded, rows = load(str(path)), pd.concat([p, q]).iloc[:, ::-1]
    np.testing.assert_array_equal(loaded.score_samples(rows), model.score_samples(rows))
    for name in ("coef_", "coef_names_", "feature_names_in_", "change_matrix_", "threshold_"):
        np.testing.assert_array_equal(getattr(loaded, name, 0), getattr(model, name, 0))
    np.testing.assert_array_equal(*(getattr(x, "coef_std_errors_", 0) for x in (loaded, model)))
    assert loaded.summary() == model.summary()
    assert loaded.solution_.gap == model.solution_.gap
    assert repr(loaded) == repr(model)
    loaded.save(again := path.with_name("again.json"))
    assert again.read_bytes() == path.read_bytes()


@pytest.mark.parametrize("labels", [None, [3, 7], [("a", 1), ("a", 2)]])
def test_arrays_and_labels_that_are_not_text(labels, path):
    p, q = (x[["x", "pay"]].to_numpy() for x in (P, Q))
    if labels:
        p, q = (pd.DataFrame(x, columns=pd.Index(labels)) for x in (p, q))
    model = RobustDensityRatio().fit_samples(p, q)
    model.save(path)
    np.testing.assert_array_equal(load(path).predict(q), model.predict(q))


@pytest.mark.parametrize(
    "file",
    sorted(Path(__file__).parent.glob("version_*/*.json")),
    ids=lambda x: "/".join(x.parts[-2:]),
)
def test_stored_files_of_every_version_predict_what_they_did_when_saved(file):
    rows = pd.read_csv(file.with_name("rows.csv"))
    rows = rows[rows[file.stem].notna()]
    np.testing.assert_allclose(load(file).score_samples(rows), rows[file.stem], atol=1e-10)


def test_a_negative_seed_is_kept(path):
    p, q = np.random.default_rng(0).normal(size=(2, 200, 2))
    RobustDensityRatio(random_state=-1).fit_samples(p, q).save(path)
    assert load(path).random_state == -1


def test_a_flag_that_is_a_number_loads_from_either_version(path):
    RobustDensityRatio(features="linear", progress=0).fit_samples(P, Q).save(path)
    assert load(path).progress is False
    old = json.loads(Path(__file__).with_name("version_1").joinpath("robust.json").read_text())[
        "model"
    ]
    old["parameters"]["progress"] = 1
    assert decode(from_version_2(from_version_1(old)), FittedModel).settings.progress is True


def test_the_file_is_strict_json_in_any_layout_and_has_no_rows(path):
    model = RobustDensityRatio().fit_samples(DIRTY_P, DIRTY_Q)
    model.save(path)
    content = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert (content["format"], content["version"]) == ("cvx-trimdre model", 3)
    assert max(run.count(",") for run in re.findall(r"\[[^][{}]*\]", path.read_text())) < 100
    text = json.dumps(content, indent=2, sort_keys=True, ensure_ascii=False)
    path.write_text(text, "utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(load(path).predict(DIRTY_Q), model.predict(DIRTY_Q))
    with pytest.raises(ValueError, match="a loaded model has no rows"):
        plots.plot_log_ratios(load(path))


class Doubled(SquaredL2):
    pass


class Subclass(RobustDensityRatio):
    pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RobustDensityRatio(features=StandardScaler()), "transformer StandardScaler is code"),
        (TrimmedDensityRatio(penalty=Doubled(0.1)), "penalty Doubled is code"),
        (TrimmedDensityRatio(constraints=lambda delta: [delta >= 0]), "`constraints` is code"),
        (Subclass(), "subclass Subclass is code"),
    ],
)
def test_code_is_refused_with_the_alternative(model, message, saved):
    before = saved.read_bytes()
    with pytest.raises(ValueError, match=f"{message}.*pickle"):
        clone(model).fit_samples(P[["x"]], Q[["x"]]).save(saved)
    assert saved.read_bytes() == before


def test_a_replaced_file_keeps_its_permissions(saved):
    saved.chmod(0o600)
    before = saved.stat().st_mode
    load(saved).save(saved)
    assert saved.stat().st_mode == before


def test_a_failed_write_leaves_the_old_file(saved, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    before, model = saved.read_bytes(), load(saved)
    monkeypatch.setattr(Path, "open", full_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(saved)
    monkeypatch.undo()
    assert list(saved.parent.iterdir()) == [saved]
    assert saved.read_bytes() == before
    with pytest.raises(FileNotFoundError, match="folder that does not exist"):
        model.save(saved.parent / "absent" / "model.json")
    with pytest.raises(NotFittedError):
        RobustDensityRatio().save(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:500], "damaged: it is cut short"),
        (lambda data: data.replace(b'"nu":0.9', b'"nu":0.8'), "damaged: .* checksum"),
        (lambda data: data.replace(b'"version":3', b'"version":4'), "newer .* upgrade"),
        (lambda data: data.replace(b'"version":3', b'"version":"1"'), "its version is '1'"),
        (lambda data: b'{"coef": [1, 2]}', "not a model"),
        (lambda data: b"[" * 100_000, "not a model"),
        (lambda data: b"", "not a model"),
        (lambda data: pickle.dumps(RobustDensityRatio()), "not a model .* not JSON"),
    ],
)
def test_a_bad_file_is_named(saved, change, message):
    saved.write_bytes(change(saved.read_bytes()))
    with pytest.raises(ModelFileError, match=f"model.json .*{message}"):
        load(saved)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("settings.type", "os.system"),
        ("settings.weight_type", "votes"),
        ("settings.nu", "0.9"),
        ("settings.nu", -1.0),
        ("settings.max_weight", 0.5),
        ("threshold", None),
        ("threshold", "nan"),
        ("ratio.design.centre.0", "inf"),
        ("ratio.design.fills.means.0", "inf"),
        ("ratio.design.screen.regions", [{"column": 0, "low": 9, "high": 8, "is_tail": True}]),
        ("colour", "red"),
        ("ratio.delta.0", None),
        ("ratio.delta.0", "nan"),
        ("ratio.delta.0", "inf"),
        ("ratio.delta", [1.0]),
        ("ratio.low", 1e9),
        ("ratio.effects", [1.0]),
        ("ratio.bounds", [[0.0], [1.0]]),
        ("ratio.bounds.0.0", 1e9),
        ("ratio.design.screen.leeway.0.column", 99),
        ("ratio.design.scale", [1.0]),
        ("ratio.design.scale.0", 0.0),
        ("ratio.design.screen", {}),
        ("ratio.design.screen.low", [0.0]),
        ("ratio.design.screen.levels", [[99, [0.0]]]),
        ("ratio.design.screen.scattered", [-1]),
        ("ratio.design.fills.means", []),
        ("ratio.design.encoding.columns", []),
        ("ratio.design.encoding.columns.1.label", "x"),
        ("ratio.design.encoding.columns.0.kind", "colour"),
        ("ratio.design.encoding.columns.2.levels", ["a", "a", "b"]),
        ("summary.balance", []),
    ],
)
def test_content_that_makes_no_sense_is_damage_under_a_right_checksum(saved, place, value):
    content = json.loads(saved.read_text())
    part = content["model"]
    *outer, last = (int(key) if key.isdigit() else key for key in place.split("."))
    for key in outer:
        part = part[key]
    part[last] = value
    saved.write_text(json.dumps(content | {"sha256": checksum(content["model"])}))
    with pytest.raises(ModelFileError, match="is damaged"):
        load(saved)


def test_no_constant_of_the_code_changes_what_a_file_predicts(path, monkeypatch):
    for features in ("linear", RBFFeatures(20)):
        model = RobustDensityRatio(features=features).fit_samples(DIRTY_P, DIRTY_Q)
        model.save(path)
        expected = model.predict(DIRTY_Q)
        with monkeypatch.context() as patch:
            patch.setattr("cvx_trimdre.tables.encoding.SPARSE_WIDTH", 0)
            patch.setattr("cvx_trimdre.weighting.design.DONORS", 3)
            np.testing.assert_allclose(load(path).predict(DIRTY_Q), expected, rtol=1e-9)
