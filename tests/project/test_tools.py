"""The demo and the installation report, each run as a command on the CPU."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import shoal

pytestmark = pytest.mark.backends("cpu")

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"
EDGES = np.random.default_rng(0).integers(50, size=(400, 2))


def python(*args, **variables):
    command = [sys.executable, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


@pytest.mark.parametrize(
    ("edges", "framework", "phrases"),
    [
        (np.sort(EDGES, axis=0).astype(">i4"), "numpy", ["400 sorted", "numpy.add.reduceat"]),
        (EDGES.T * 2**40, "numpy", ["400 unsorted", "numpy.add.at"]),
        (EDGES, "torch", ["sum of squares agrees", "torch.scatter_add"]),
    ],
)
def test_demo_agrees_with_numpy(tmp_path, edges, framework, phrases):
    np.save(tmp_path / "edges.npy", edges)
    run = python(DEMO, tmp_path / "edges.npy", "--device=cpu", f"--framework={framework}")
    assert run.returncode == 0, run.stderr
    for phrase in ["50 nodes", "result agrees", *phrases]:
        assert phrase in run.stdout


def test_demo_refuses_a_bad_file_in_one_line(tmp_path):
    (tmp_path / "edges.csv").write_text("0,1\n1,-2\n")
    run = python(DEMO, tmp_path / "edges.csv")
    assert run.returncode == 1
    (line,) = run.stderr.splitlines()
    assert "line 2 has the id -2" in line


def test_demo_does_not_fall_back_from_a_gpu_that_it_cannot_use(tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    np.save(tmp_path / "edges.npy", EDGES)
    run = python(DEMO, tmp_path / "edges.npy", PATH=str(tmp_path), CUDA_VISIBLE_DEVICES="")
    assert run.returncode == 1
    assert "--device cpu" in run.stderr


def test_report_describes_the_installation_without_importing_frameworks(tmp_path):
    (tmp_path / "entry").write_bytes(bytes(200_000))
    run = python("-Ximporttime", "-m", "shoal", SHOAL_CACHE_DIR=str(tmp_path), SHOAL_THREADS="3")
    assert run.returncode == 0, run.stderr
    for phrase in [shoal.__version__, f"numpy {np.__version__}", "torch 2", "3 threads", "0.2 MB"]:
        assert phrase in run.stdout
    assert not {"torch", "cupy", "jax", "numba"} & set(run.stderr.split())


def test_report_says_what_to_install():
    hide = "import sys; sys.modules['cuda'] = None"
    run = python("-c", f"{hide}; from shoal.__main__ import main; main()")
    assert run.returncode == 0, run.stderr
    assert 'pip install ".[cu13]"' in run.stdout
