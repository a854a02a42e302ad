"""The benchmark harness and every workload of the main suite, at tiny sizes on the CPU."""

import dataclasses
import functools
import time

import pytest
import torch

from benchmarks import __main__ as benchmarks
from benchmarks.changing import __main__ as changing, models
from benchmarks.changing.comparison import Case, ChangingComparison
from benchmarks.harness import command, report, startup
from benchmarks.harness.comparison import Comparison, Implementation
from benchmarks.harness.machine import Machine
from benchmarks.harness.workload import Measurement, Result, Target
from benchmarks.ops.attention import AttentionProblem
from benchmarks.ops.histogram import HistogramProblem
from benchmarks.ops.messages import MessageProblem
from benchmarks.ops.ragged.problem import RaggedProblem
from benchmarks.ops.scatter import ScatterProblem
from benchmarks.ops.search import SearchProblem
from benchmarks.ops.segment.implementations import SCATTER_ADD, SHOAL
from benchmarks.ops.segment.problem import SegmentProblem
from benchmarks.ops.sort import SortProblem
from benchmarks.suites import select

pytestmark = pytest.mark.backends("cpu")

QUICK_CPU = Machine("cpu", budget_seconds=0.001, copy_bytes=4096)
TINY = SegmentProblem("sorted", "sum", 512, 3, 200, "zipf")


def tiny_sizes(problem):
    """Return the fields to replace in a problem, so that it runs in milliseconds."""
    if isinstance(problem, SegmentProblem):
        return {"rows": 512, "segments": 512 if problem.distribution == "one-each" else 200}
    if isinstance(problem, (MessageProblem, AttentionProblem)):
        return {"edges": 512, "nodes": 200}
    if isinstance(problem, ScatterProblem):
        return {"shape": tuple(min(size, 40) for size in problem.shape), "size": 20}
    if isinstance(problem, SortProblem):
        return {"rows": min(problem.rows, 3), "length": 200, "k": min(problem.k, 100)}
    if isinstance(problem, RaggedProblem):
        return {"rows": 512, "segments": max(512 * problem.segments // problem.rows, 1)}
    if isinstance(problem, SearchProblem):
        return {"queries": 512, "entries": 200, "rows": problem.rows and 3}
    if isinstance(problem, HistogramProblem):
        return {"items": 512, "bins": min(problem.bins, 32), "rows": problem.rows and 3}
    return {"items": 512}


def shrunk(*patterns, suite="main", device="cuda"):
    for workload in select(suite, device, patterns):
        if isinstance(workload, Comparison):
            problem = dataclasses.replace(workload.problem, **tiny_sizes(workload.problem))
            yield pytest.param(dataclasses.replace(workload, problem=problem), id=workload.name)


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
    *("ragged mostly-empty", "ragged one-each", "ragged in 16M"),
]


@pytest.mark.parametrize(
    "workload", [*shrunk(), *shrunk("ragged", device="cpu"), *shrunk(*SWEPT, suite="sweep")]
)
def test_shoal_and_its_peers_agree_with_the_reference(workload):
    result = workload.measure(QUICK_CPU, peers=["numpy", "torch"])
    assert result.shoal.seconds, result.shoal.note
    times = [peer.seconds for name, peer in result.peers.items() if name.startswith("torch")]
    assert any(times) or all(peer.module == "torch_geometric" for peer in workload.peers)
    for name, peer in result.peers.items():
        assert peer.seconds or peer.note.startswith("n/a"), (name, peer.note)


@pytest.mark.parametrize("workload", [*shrunk("max+grad", "gather+scale+sum+grad", "gatv2")])
def test_a_backward_pass_in_jax_is_compared_with_shoal_in_jax(workload):
    result = workload.measure(QUICK_CPU, peers=["jax"])
    assert not result.failures
    assert result.speedup == result.peers["jax"].seconds / result.shoal_in_jax.seconds


def altered(change):
    def prepare(module, case):
        return lambda: change(SCATTER_ADD.prepare(module, case)())

    return Implementation("altered", "torch", prepare)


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
    workload = Comparison(TINY, altered(change), [absent, altered(change)], Target())
    result = workload.measure(QUICK_CPU, peers=["*"])
    (peer,) = result.peers.values()
    assert result.shoal.seconds is None
    assert result.shoal.note.partition(":")[0] == as_shoal
    assert peer.note.partition(":")[0] == as_peer
    assert (peer.seconds is not None) == (as_peer in ("", "inexact"))


@pytest.mark.parametrize(
    ("distribution", "change", "as_peer"),
    [
        ("random", lambda values, positions: (values + 1, positions), "wrong"),
        ("random", lambda values, positions: (values.double(), positions), "wrong"),
        ("random", lambda values, positions: (values, positions.flip(0)), "wrong"),
        ("constant", lambda values, positions: (values, positions + 1), "wrong"),
        ("constant", lambda values, positions: (values, positions.flip(0)), "unstable"),
    ],
)
def test_sorts_are_checked_exactly_and_only_a_peer_may_be_unstable(distribution, change, as_peer):
    sort = Implementation(
        "altered", "torch", lambda _, case: lambda: change(*case.x.sort(stable=True))
    )
    problem = SortProblem("sort", 1, 50, dtype="int64", distribution=distribution)
    result = Comparison(problem, sort, [sort._replace()], Target()).measure(
        QUICK_CPU, peers=["alt*"]
    )
    assert result.shoal.note.startswith("wrong")
    assert result.peers["altered"].note.partition(":")[0] == as_peer


@pytest.mark.parametrize("suite", ["main", "middling", "sweep", "random"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_workloads_have_distinct_names(suite, device):
    names = [workload.name for workload in select(suite, device)]
    assert len(set(names)) == len(names)


def test_patterns_match_whole_words():
    names = [workload.name for workload in select("main", "cuda", ["sorted max*", "import"])]
    assert names == ["sorted max 4Mx64 zipf", "sorted max+grad 4Mx64 zipf", startup.IMPORT.name]


def test_peak_memory_is_reported_for_the_implementations_that_have_one():
    peers = {"unfused": Measurement(2.0, peak_bytes=2**32), "jax": Measurement(3.0)}
    result = Result("fused", Target(), Measurement(1.0, peak_bytes=2**28), peers)
    for text in (report.text(result), report.markdown("Title", {}, [result])):
        assert "shoal 256 MiB; unfused 4,096 MiB\n" in text + "\n"


def test_only_the_first_process_has_a_cold_cache():
    setup = "import os, time; entry = os.environ['SHOAL_CACHE_DIR'] + '/entry'"
    statement = "if not os.path.exists(entry): os.mkdir(entry); time.sleep(0.3)"
    rows = startup.first_calls("sleep", setup, statement, "cpu")
    cold, disk = (row.measure(QUICK_CPU, peers=[]).shoal.seconds for row in rows)
    assert disk < 0.3 <= cold


@pytest.mark.parametrize(
    ("args", "implementation", "status", "written"),
    [
        ([], SHOAL, 0, ["cpu.md"]),
        (["--suite=sweep"], altered(torch.neg), 1, ["cpu-sweep.md"]),
        (["sum"], SHOAL, 0, []),
        (["--no-peers"], SHOAL, 0, []),
        (["--peers", "torch"], SHOAL, 0, []),
        (["sum", "--output=."], SHOAL, 0, ["cpu-partial.md"]),
    ],
)
def test_only_a_full_run_replaces_results(
    monkeypatch, tmp_path, args, implementation, status, written
):
    workload = Comparison(TINY, implementation, [SCATTER_ADD], Target(1, 1))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "RESULTS", tmp_path)
    monkeypatch.setattr(benchmarks, "select", lambda *_: [workload])
    monkeypatch.setattr(Machine, "of", lambda _: QUICK_CPU)
    assert benchmarks.main([*args, "--device=cpu"]) == status
    assert [path.name for path in tmp_path.iterdir()] == written
    for name in written:
        text = (tmp_path / name).read_text(encoding="utf-8")
        assert f"| {workload.name} |" in text
        assert f"torch {torch.__version__}" in text
        assert ("FAILED" in text) == bool(status)


def small_changing_workloads():
    for workload in changing.SUITES["cuda"]:
        if workload.rows in (64, 4096, 12288):
            yield dataclasses.replace(workload, rows=20 if workload.rows == 64 else 200, calls=2)
    yield ChangingComparison("jax", functools.partial(models.jitted_loop, 512), 512, 2, Target())


@pytest.mark.parametrize(
    "workload", [*small_changing_workloads()], ids=lambda workload: workload.name
)
def test_shoal_agrees_with_its_peers_on_changing_shapes(workload):
    result = workload.measure(QUICK_CPU)
    assert result.speedup, result.shoal.note


@pytest.mark.parametrize("sign", [1, -1])
def test_no_changing_call_repeats_a_shape_and_a_wrong_one_fails(monkeypatch, tmp_path, sign):
    counts = []

    def implementation(factor):
        return lambda x: lambda: counts.append(len(x)) or factor * x

    def generate(max_rows, device):
        x = torch.ones(max_rows, device=device)
        return Case(lambda rows: [x[:rows]], implementation(sign), {"peer": implementation(1)})

    workload = ChangingComparison("scale", generate, 100, 3, Target(speedup=2))
    monkeypatch.setitem(changing.SUITES, "cpu", [workload])
    monkeypatch.setattr(Machine, "of", lambda _: QUICK_CPU)
    assert changing.main(["--device=cpu", f"--output={tmp_path}"]) == (sign < 0)
    text = (tmp_path / "cpu-changing.md").read_text(encoding="utf-8")
    if sign < 0:
        assert "wrong: 124 of 124 values differ from peer's" in text
    else:
        assert sorted(counts[2:]) == list(range(76, 124))
        assert counts[:2] == [124, 124]
        assert "over 1 workloads; target 2.00x" in text


@pytest.mark.parametrize(("first", "later", "calls"), [(0.2, 1e-4, 8), (0.2, 0.2, 2), (2, 2, 1)])
def test_one_stall_is_not_taken_for_a_slow_call(monkeypatch, first, later, calls):
    ends = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: ends[-1])
    seconds = QUICK_CPU.time(lambda: ends.append(ends[-1] + (later if ends[1:] else first)))
    assert (seconds, len(ends) - 1) == (pytest.approx(later), calls)
