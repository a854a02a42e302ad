"""The model and point cloud examples, at small sizes."""

import re
import runpy
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

pytestmark = pytest.mark.backends("cpu", "cuda")

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    """Run an example as a script, and return what it printed."""
    monkeypatch.syspath_prepend(EXAMPLES)

    def script(name, *options):
        monkeypatch.setattr(sys, "argv", [name, *map(str, options)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return script


@pytest.mark.torchscript
def test_the_graph_network_learns(backend, run):
    printed = run("graph_network.py", "--nodes", 1000, "--device", backend.device)
    assert int(printed.partition("%")[0]) >= 90


def test_each_favorite_expert_gets_the_most(backend, run):
    printed = run("experts.py", "--tokens", 500, "--device", backend.device)
    assert re.findall(r"expert (\d+) .* of 1000", printed) == ["0", "1", "2"]


def test_attention_finds_the_query(backend, run):
    with jax.default_device(jax.devices(backend.name)[0]):
        assert run("attention_jax.py", "--sets", 200) == "the query is 1.0 -2.0 0.5\n"


@pytest.mark.backends("cpu")
def test_voxels_hold_the_means_of_their_points(run, tmp_path):
    np.save(tmp_path / "in.npy", [[0, 0, 0, 10], [0.5, 0.5, 0.5, 20], [-0.5, 0, 0, 7]])
    options = "--layout", "rows", "--side", 1, "--output", tmp_path / "out.npy"
    printed = run("voxels.py", tmp_path / "in.npy", *options)
    assert printed == "3 points in 2 voxels\n"
    assert np.load(tmp_path / "out.npy").tolist() == [[-0.5, 0, 0, 7], [0.25, 0.25, 0.25, 15]]


@pytest.mark.backends("cpu")
def test_distant_points_keep_their_own_voxels(run, tmp_path):
    np.save(tmp_path / "in.npy", [[1e30, 0, 0], [-1e30, 0, 0], [0, 0, 0], [-0.0, 0, 0]])
    assert run("voxels.py", tmp_path / "in.npy") == "4 points in 3 voxels\n"


@pytest.mark.backends("cpu")
def test_voxels_reads_a_transposed_cloud_with_a_missing_point(run, tmp_path):
    points = np.repeat([[0.0, 0, 0], [1, 2, 3], [np.nan, 0, 0]], [30, 20, 1], axis=0)
    np.save(tmp_path / "in.npy", points.T)
    assert run("voxels.py", tmp_path / "in.npy") == "50 points in 2 voxels\n"


@pytest.mark.backends("cpu")
def test_voxels_refuses_in_one_line(run, tmp_path):
    np.save(tmp_path / "in.npy", np.full((4, 3), np.nan))
    with pytest.raises(SystemExit, match="every point has"):
        run("voxels.py", tmp_path / "in.npy")
    np.save(tmp_path / "in.npy", np.zeros((1, 3)))
    with pytest.raises(SystemExit, match="cannot write"):
        run("voxels.py", tmp_path / "in.npy", "--output", tmp_path / "absent" / "out.npy")


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("height", [2, np.inf])
def test_voxels_far_from_the_origin_keep_their_median_heights(run, tmp_path, height):
    points = np.random.default_rng(0).uniform(-3, 3, (500, 3)) + np.array([6e8, -8e8, 0])
    np.save(tmp_path / "in.npy", points)
    options = "--side", 2, "--height", height, "--output", tmp_path / "out.npy"
    printed = run("median_heights.py", tmp_path / "in.npy", *options)

    voxels = np.floor(points / [2, 2, height])
    expected = [
        [*(2 * voxel[:2] + 1), np.median(points[(voxels == voxel).all(1), 2])]
        for voxel in np.unique(voxels, axis=0)
    ]
    assert printed.startswith(f"500 points in {len(expected)} voxels\n")
    assert np.load(tmp_path / "out.npy").tolist() == expected


@pytest.mark.backends("cpu")
def test_the_generated_hills_make_a_full_height_map(run):
    printed = run("median_heights.py", "--height", "inf")
    assert printed.startswith("200,000 points in 1,600 voxels\n")


@pytest.mark.backends("cpu")
def test_median_heights_needs_a_third_column(run, tmp_path):
    np.save(tmp_path / "in.npy", np.zeros((5, 2)))
    with pytest.raises(SystemExit, match="it has two columns"):
        run("median_heights.py", tmp_path / "in.npy")
