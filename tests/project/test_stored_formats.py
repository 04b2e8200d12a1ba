"""Every later version must open fixtures/format-1 whole. Never make those files again.

The model is one step of an LSTM, written as basic operators, and a dense layer. Its statistics are
of 16 samples, whose `x` runs evenly from -4 to 12 and was divided by 2.
"""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

import quantlens

FOLDER = Path(__file__).parents[1] / "fixtures" / "format-1"
MODEL, RECIPE, STATS = (FOLDER / name for name in ("model.tflite", "recipe.toml", "model.stats"))


def test_the_recipe_loses_no_key_and_keeps_its_meaning(tmp_path):
    session = quantlens.Session(MODEL, recipe=RECIPE, stats=STATS)
    session.save_recipe(tmp_path / "saved.toml")
    stored, saved = (tomllib.loads(p.read_text("utf-8")) for p in (RECIPE, tmp_path / "saved.toml"))
    assert saved | {"format": 1} == stored

    x, weights = session.explain("x"), session.explain("out/w")
    assert (x.type, x.scale, x.zero_point) == ("uint8", pytest.approx([0.1]), [10])
    assert (weights.type, len(weights.scale)) == ("int8", 3)
    assert session.explain("h").type == "int16"


@pytest.mark.parametrize("fuse_lstm", [True, False])
def test_the_statistics_cover_the_source_and_what_passes_make_of_it(fuse_lstm):
    session = quantlens.Session(MODEL, stats=STATS)
    session.set(fuse_lstm=fuse_lstm, strict=True)
    assert not session.warnings
    summary = session.report()["summary"]
    assert summary["skipped"] == summary["float_operators"] == 0
    assert (summary["operators"] < summary["source_operators"]) == fuse_lstm


def test_the_statistics_keep_their_ranges_histograms_means_and_settings():
    session = quantlens.Session(MODEL, stats=STATS)
    session.set(fuse_lstm=False, weight_bits=4)
    assert session.explain("x").range == [-2, 6]
    assert "bias_corrected" in [note.code for note in session.explain("out/b").notes]
    session.set(range_method="percentile", percentile=87.5)
    assert session.explain("x").range == pytest.approx([-1, 5], abs=0.15)
    session.set(data_std=3)
    assert any("data.std=2" in warning for warning in session.warnings)


def test_a_later_format_is_refused_with_the_next_step(tmp_path):
    recipe, stats = tmp_path / "later.toml", tmp_path / "later.npz"
    recipe.write_text('format = 99\nmode = "unheard of"\n[unknown]\n')
    np.savez(stats, header=np.bytes_(json.dumps({"format": 99})))
    for later in {"recipe": recipe}, {"stats": stats}:
        with pytest.raises(
            quantlens.InputError, match=r"has format 99.*(Upgrade|Update) Quantlens"
        ):
            quantlens.Session(MODEL, **later)
