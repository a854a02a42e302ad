"""The demo, the installation report and the benchmark harness, at tiny sizes on the CPU."""

import dataclasses
import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import shoal
from benchmarks import __main__ as benchmarks, command, report, startup
from benchmarks.changing import __main__ as changing, jobs, race as turns
from benchmarks.histogram.problem import Counting
from benchmarks.machine import Machine
from benchmarks.messages.problem import Passing
from benchmarks.race import Contender, Race
from benchmarks.scatter.problem import Scattering
from benchmarks.search.problem import Searching
from benchmarks.segment.contenders import SCATTER_ADD, SHOAL
from benchmarks.segment.problem import Reduction
from benchmarks.sort.problem import Ordering
from benchmarks.suites import select
from benchmarks.workload import Outcome, Result, Target

pytestmark = pytest.mark.backends("cpu")

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"
EDGES = np.random.default_rng(0).integers(50, size=(400, 2))
HASTY = Machine("cpu", budget_seconds=0.001, copy_bytes=4096)
TINY = Reduction("sorted", "sum", 512, 3, 200, "zipf")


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


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "cannot read"),
        (b"", "not a whole .npy"),
        (b"0 1\n1 2\n", "not a whole .npy"),
        (EDGES.astype(object), "not a whole .npy"),
        (EDGES * 0.5, "must be integers"),
        (EDGES.ravel(), "[E, 2] or [2, E]"),
        (EDGES[:0], "no edges"),
        (EDGES - 1, "must not be negative"),
    ],
)
def test_demo_refuses_a_bad_file_in_one_line(tmp_path, content, complaint):
    path = tmp_path / "edges.npy"
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content is not None:
        np.save(path, content)
    run = python(DEMO, path)
    assert run.returncode == 1
    (line,) = run.stderr.splitlines()
    assert complaint in line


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


def tiny_sizes(problem):
    if isinstance(problem, Reduction):
        return {"rows": 512, "segments": 512 if problem.spread == "one-each" else 200}
    if isinstance(problem, Passing):
        return {"edges": 512, "nodes": 200}
    if isinstance(problem, Scattering):
        return {"shape": tuple(min(size, 40) for size in problem.shape), "size": 20}
    if isinstance(problem, Ordering):
        return {"rows": min(problem.rows, 3), "length": 200, "k": min(problem.k, 100)}
    if isinstance(problem, Searching):
        return {"queries": 512, "entries": 200, "rows": problem.rows and 3}
    if isinstance(problem, Counting):
        return {"items": 512, "bins": min(problem.bins, 32), "rows": problem.rows and 3}
    return {"items": 512}


def shrunk(*patterns, suite="main", device="cuda"):
    for race in select(suite, device, patterns):
        if isinstance(race, Race):
            problem = dataclasses.replace(race.problem, **tiny_sizes(race.problem))
            yield pytest.param(dataclasses.replace(race, problem=problem), id=race.name)


SWEPT = [
    *("max *x1", "data *x128K f32", "axis0 32x*", "kthvalue *x64M", "kthvalue *x9"),
    *("*+inverse+counts int64", "unique few", "voxels"),
    *(
        "scatter_* ->16",
        "gather dim1",
        "in-place",
        "scatter_max broadcast",
        "gather+* x1",
        "*+grad *x3",
    ),
    *("var *x8", "logsumexp *x1"),
    *("searchsorted *x16", "1K sorter", "histogram *x64", "histogram automatic", "columns"),
]


@pytest.mark.parametrize("race", [*shrunk(), *shrunk(*SWEPT, suite="sweep")])
def test_shoal_and_its_peers_agree_with_the_reference(race):
    result = race.measure(HASTY, peers=["numpy", "torch"])
    assert result.shoal.seconds, result.shoal.note
    times = [peer.seconds for name, peer in result.peers.items() if name.startswith("torch")]
    assert any(times) or all(peer.module == "torch_geometric" for peer in race.peers)
    for name, peer in result.peers.items():
        assert peer.seconds or peer.note.startswith("n/a"), (name, peer.note)


def altered(change):
    def prepare(module, case):
        return lambda: change(SCATTER_ADD.prepare(module, case)())

    return Contender("altered", "torch", prepare)


@pytest.mark.parametrize(
    ("change", "as_shoal", "as_peer"),
    [
        (lambda sums: sums.bfloat16(), "wrong", "inexact"),
        (lambda sums: sums.where(sums != 0, torch.nan), "wrong", ""),
        (lambda sums: sums.roll(1, 0), "wrong", "wrong"),
        (lambda sums: sums * torch.nan, "wrong", "wrong"),
        (lambda sums: sums[1:], "wrong", "wrong"),
        (lambda sums: sums.view(7), "failed", "failed"),
    ],
)
def test_shoal_is_held_to_more_than_a_peer(change, as_shoal, as_peer):
    absent = SCATTER_ADD._replace(module="not_installed")
    race = Race(TINY, altered(change), [absent, altered(change)], Target())
    result = race.measure(HASTY, peers=["*"])
    (peer,) = result.peers.values()
    assert result.shoal.seconds is None
    assert result.shoal.note.partition(":")[0] == as_shoal
    assert peer.note.partition(":")[0] == as_peer
    assert (peer.seconds is not None) == (as_peer in ("", "inexact"))


@pytest.mark.parametrize(
    ("spread", "change", "as_peer"),
    [
        ("random", lambda values, positions: (values + 1, positions), "wrong"),
        ("random", lambda values, positions: (values.double(), positions), "wrong"),
        ("random", lambda values, positions: (values, positions.flip(0)), "wrong"),
        ("constant", lambda values, positions: (values, positions + 1), "wrong"),
        ("constant", lambda values, positions: (values, positions.flip(0)), "unstable"),
    ],
)
def test_sorts_are_checked_exactly_and_only_a_peer_may_be_unstable(spread, change, as_peer):
    sort = Contender("altered", "torch", lambda _, case: lambda: change(*case.x.sort(stable=True)))
    problem = Ordering("sort", 1, 50, dtype="int64", spread=spread)
    result = Race(problem, sort, [sort._replace()], Target()).measure(HASTY, peers=["alt*"])
    assert result.shoal.note.startswith("wrong")
    assert result.peers["altered"].note.partition(":")[0] == as_peer


@pytest.mark.parametrize("suite", ["main", "sweep", "random"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_workloads_have_distinct_names(suite, device):
    names = [workload.name for workload in select(suite, device)]
    assert len(set(names)) == len(names)


def test_patterns_match_whole_words():
    names = [workload.name for workload in select("main", "cuda", ["sorted max*", "import"])]
    assert names == ["sorted max 4Mx64 zipf", "sorted max+grad 4Mx64 zipf", startup.IMPORT.name]


def test_peak_memory_is_reported_for_the_contenders_that_have_one():
    peers = {"unfused": Outcome(2.0, peak_bytes=2**32), "jax": Outcome(3.0)}
    result = Result("fused", Target(), Outcome(1.0, peak_bytes=2**28), peers)
    for text in (report.text(result), report.markdown("Title", {}, [result])):
        assert "shoal 256 MiB; unfused 4,096 MiB\n" in text + "\n"


def test_only_the_first_process_has_a_cold_cache():
    setup = "import os, time; entry = os.environ['SHOAL_CACHE_DIR'] + '/entry'"
    statement = "if not os.path.exists(entry): os.mkdir(entry); time.sleep(0.3)"
    rows = startup.first_calls("sleep", setup, statement, "cpu")
    cold, disk = (row.measure(HASTY, peers=[]).shoal.seconds for row in rows)
    assert disk < 0.3 <= cold


@pytest.mark.parametrize(
    ("args", "contender", "status", "written"),
    [
        ([], SHOAL, 0, ["cpu.md"]),
        (["--suite=sweep"], altered(torch.neg), 1, ["cpu-sweep.md"]),
        (["sum"], SHOAL, 0, []),
        (["--no-peers"], SHOAL, 0, []),
        (["--peers", "torch"], SHOAL, 0, []),
        (["sum", "--output=."], SHOAL, 0, ["cpu-partial.md"]),
    ],
)
def test_only_a_full_run_replaces_results(monkeypatch, tmp_path, args, contender, status, written):
    race = Race(TINY, contender, [SCATTER_ADD], Target(1, 1))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "RESULTS", tmp_path)
    monkeypatch.setattr(benchmarks, "select", lambda *_: [race])
    monkeypatch.setattr(Machine, "of", lambda _: HASTY)
    assert benchmarks.main([*args, "--device=cpu"]) == status
    assert [path.name for path in tmp_path.iterdir()] == written
    for name in written:
        text = (tmp_path / name).read_text(encoding="utf-8")
        assert f"| {race.name} |" in text
        assert f"torch {torch.__version__}" in text
        assert ("FAILED" in text) == bool(status)


def small_changing_races():
    for race in changing.SUITES["cuda"]:
        if race.rows in (64, 4096, 12288):
            yield dataclasses.replace(race, rows=20 if race.rows == 64 else 200, calls=2)
    yield turns.Race("jax", functools.partial(jobs.jitted_loop, 512), 512, 2, Target())


@pytest.mark.parametrize("race", [*small_changing_races()], ids=lambda race: race.name)
def test_shoal_agrees_with_its_peers_on_changing_shapes(race):
    result = race.measure(HASTY)
    assert result.lead, result.shoal.note


@pytest.mark.parametrize("sign", [1, -1])
def test_no_changing_call_repeats_a_shape_and_a_wrong_one_fails(monkeypatch, tmp_path, sign):
    counts = []

    def contender(factor):
        return lambda x: lambda: counts.append(len(x)) or factor * x

    def generate(most, device):
        x = torch.ones(most, device=device)
        return turns.Case(lambda rows: [x[:rows]], contender(sign), {"peer": contender(1)})

    race = turns.Race("scale", generate, 100, 3, Target(lead=2))
    monkeypatch.setitem(changing.SUITES, "cpu", [race])
    monkeypatch.setattr(Machine, "of", lambda _: HASTY)
    assert changing.main(["--device=cpu", f"--output={tmp_path}"]) == (sign < 0)
    text = (tmp_path / "cpu-changing.md").read_text(encoding="utf-8")
    if sign < 0:
        assert "wrong: 124 of 124 values differ from peer's" in text
    else:
        assert sorted(counts[2:]) == list(range(76, 124))
        assert counts[:2] == [124, 124]
        assert "over 1 workloads; target 2.00x" in text
