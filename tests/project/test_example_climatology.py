"""The example that draws a climatology."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.backends("cpu")

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "climatology.py")


def test_draws_the_seasons(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [EXAMPLE, "--years", "1"])
    runpy.run_path(EXAMPLE, run_name="__main__")
    assert "nan" not in capsys.readouterr().out
    assert Path("climatology.png").read_bytes().startswith(b"\x89PNG")


def test_means_match_numpy():
    example = runpy.run_path(EXAMPLE)
    field, months = example["temperatures"](240, 0.1), np.arange(240) % 12
    maps, cycles = example["climatology"](field, months)
    expected = np.nanmean(field.reshape(20, 12, 45, 90), 0, np.float64)
    np.testing.assert_allclose(maps, expected, atol=1e-4)
    tropics = abs(example["LATITUDES"]) < 23.5
    areas = np.cos(np.radians(example["LATITUDES"][tropics]))
    zonal = expected[:, tropics].mean(2)
    np.testing.assert_allclose(cycles[:, 1], np.average(zonal, 1, areas), atol=1e-4)
