"""The example that draws a histogram."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.backends("cpu")

EXAMPLE = Path(__file__).parents[2] / "examples" / "histogram.py"
POINTS = np.array([[0, np.nan, 0], [1, 1, 1], [2, 2, np.nan], [np.inf, 3, 3], [9, 4, 9]])


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Run the example as a script in an empty folder, on a file of `points` if there are any."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLE.parent)

    def script(points, options=""):
        if points is not None:
            np.save("points.npy", points)
            options = f"points.npy {options}"
        monkeypatch.setattr(sys, "argv", [EXAMPLE.name, *options.split()])
        runpy.run_path(str(EXAMPLE), run_name="__main__")

    return script


@pytest.mark.parametrize(
    ("points", "options", "summary"),
    [
        (None, "", "1,000,000 of 1,000,000 points"),
        (POINTS, "--columns 2 0 --bins 4 --range -1 5 0 5", "2 of 3 points in 4 x 4 bins"),
        (POINTS, "", "3 of 3 points"),
    ],
)
def test_draws_the_finite_rows(run, capsys, points, options, summary):
    run(points, f"{options} --output picture.png")
    assert summary in capsys.readouterr().out
    assert Path("picture.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("points", "options", "complaint"),
    [
        (None, "absent.npy", "cannot read"),
        (POINTS[0], "", "2-D table"),
        (POINTS.astype(complex), "", "dtype is complex"),
        (POINTS[:1], "", "every point has"),
        (POINTS, "--columns 0 3", "from 0 to 2"),
        (POINTS, "--bins 0", "bins"),
        (POINTS, "--range 20 30 20 30", "no point is inside"),
    ],
)
def test_refuses_in_one_line(run, points, options, complaint):
    with pytest.raises(SystemExit, match=f"^.*{complaint}.*$"):
        run(points, options)
    assert not Path("histogram.png").exists()


def test_says_how_to_get_matplotlib(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(SystemExit, match="pip install matplotlib"):
        run(None)
