"""Benchmark runs that resume from a file, and runs in several processes."""

import dataclasses
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from benchmarks import __main__ as benchmarks
from benchmarks.harness import records, running
from benchmarks.harness.comparison import Comparison
from benchmarks.harness.machine import Machine
from benchmarks.harness.workload import Measurement, Result, Target
from benchmarks.ops.segment.implementations import SCATTER_ADD
from benchmarks.ops.segment.problem import SegmentProblem

pytestmark = pytest.mark.backends("cpu")

QUICK_CPU = Machine("cpu", budget_seconds=0.001, copy_bytes=4096)


def workload(rows, prepare):
    problem = SegmentProblem("sorted", "sum", rows, 3, 200, "zipf")
    return Comparison(problem, SCATTER_ADD, [SCATTER_ADD._replace(prepare=prepare)], Target(1, 1))


def test_a_record_reads_back_unless_it_failed_or_is_of_another_device(tmp_path):
    peers = {"jax": Measurement(2.0, "inexact"), "torch": Measurement(note="n/a")}
    result = Result("a", Target(None, 2), Measurement(1.0, "", 64), peers, 0.5, Measurement(1.5))
    record = records.Record(result, "cuda", "H100", ["numpy 2"], "2027-01-01", 6)
    failed = dataclasses.replace(record, result=Result("b", Target(), Measurement(note="wrong")))
    for each in (record, failed, dataclasses.replace(record, device="cpu")):
        records.append(tmp_path / "run.jsonl", each)
    found = records.read(tmp_path / "run.jsonl", "cuda")
    assert found == {"a": record}
    assert found["a"].result.speedup == 2 / 1.5


def test_an_interrupted_run_resumes_and_reports_every_machine(monkeypatch, tmp_path):
    prepared = []

    def prepare(module, case):
        prepared.append(len(case.data))
        if prepared == [500, 600]:
            raise KeyboardInterrupt
        return SCATTER_ADD.prepare(module, case)

    workloads = [workload(rows, prepare) for rows in (500, 600, 700)]
    monkeypatch.setattr(benchmarks, "select", lambda *_: workloads)
    monkeypatch.setattr(Machine, "of", lambda _: QUICK_CPU)
    monkeypatch.setattr(Machine, "hardware", lambda _: "second" if prepared else "first")
    args = ["--device=cpu", f"--resume={tmp_path / 'run.jsonl'}", f"--output={tmp_path}"]
    with pytest.raises(KeyboardInterrupt):
        benchmarks.main(args)
    assert benchmarks.main(args) == 0
    assert prepared == [500, 600, 600, 700]
    text = (tmp_path / "cpu.md").read_text(encoding="utf-8")
    assert all(f"| {each.name} |" in text for each in workloads)
    assert "**Hardware:** first. Also second\n" in text


def test_workers_time_alone_and_a_failure_is_retried_without_them():
    parent = os.getpid()

    def others_stop():
        others = [p for p in psutil.Process(parent).children() if p.pid != os.getpid()]
        for _ in range(1000):  # A signal takes a moment to arrive.
            if others and all(p.status() in ("stopped", "zombie") for p in others):
                return True
            time.sleep(0.01)
        return False

    def watching(module, case):
        call, calls = SCATTER_ADD.prepare(module, case), []

        def watch():
            assert not calls or others_stop()  # The first call is checked, and not timed.
            calls.append(None)
            return call()

        return watch

    def failing_in_a_worker(module, case):
        if os.getpid() != parent:
            raise MemoryError
        return SCATTER_ADD.prepare(module, case)

    workloads = [workload(500, failing_in_a_worker), *(workload(n, watching) for n in (600, 700))]
    found = list(running.measure_all(workloads, QUICK_CPU, ["*"], jobs=2))
    jobs = {record.result.name: record.jobs for record in found}
    assert [jobs[each.name] for each in workloads] == [1, 2, 2]
    assert all(record.result.speedup for record in found)
    floors = {record.result.name: record.result.floor_seconds for record in found}
    for each in workloads:
        assert floors[each.name] == each.problem.generate("cpu").floor_bytes / QUICK_CPU.bandwidth
    assert all(child.status() != "stopped" for child in psutil.Process().children())


def test_a_wrong_result_in_a_worker_is_reported_and_not_retried():
    parent = os.getpid()

    def wrong_in_a_worker(module, case):
        call = SCATTER_ADD.prepare(module, case)
        return call if os.getpid() == parent else lambda: -call()

    ours = SCATTER_ADD._replace(prepare=wrong_in_a_worker)
    wrong = dataclasses.replace(workload(500, SCATTER_ADD.prepare), shoal=ours)
    (found,) = running.measure_all([wrong], QUICK_CPU, ["*"], jobs=2)
    assert found.result.shoal.note.startswith("wrong")


def test_the_workers_of_a_killed_run_exit(tmp_path):
    kept = tmp_path / "run.jsonl"
    command = [sys.executable, "-m", "benchmarks", "small", "--device=cpu", "--peers", "torch"]
    root = Path(benchmarks.__file__).parents[1]
    with subprocess.Popen([*command, "--jobs=2", f"--resume={kept}"], cwd=root) as run:
        while not (kept.exists() and kept.stat().st_size):
            assert run.poll() is None
            time.sleep(0.05)
        time.sleep(0.3)  # By now the next workload is probably being timed.
        workers = psutil.Process(run.pid).children()
        run.kill()

    def is_alive(process):
        try:
            return process.status() != "zombie"
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 120
    while any(map(is_alive, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert len(workers) >= 2
    assert records.read(kept, "cpu")
