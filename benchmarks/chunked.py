"""Time a 3-D histogram of generated points against Dask's own, on two workers of 1 GB each.

Run `python -m benchmarks.chunked`. Dask's histogram takes minutes, so it runs only once.
"""

import argparse
import contextlib
import os
import resource
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import shoal

_BINS = (64, 64, 64)
_RANGE = [(0.0, 1.0)] * 3
_CHUNK_POINTS = 2_000_000
Computation = Callable[[da.Array], Any]


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float  # This is the total of both workers.
    result: Any


def _points(count: int) -> Any:
    rng = da.random.default_rng(0)
    return rng.random((count, 3), dtype="float32", chunks=(_CHUNK_POINTS, 3))


def _generate(points: da.Array) -> Any:
    """Generate every chunk and keep one point of each, to time the generation alone."""
    return points.map_blocks(lambda chunk: chunk[:1].copy(), chunks=(1, 3)).sum()


def _shoal_histogram(points: da.Array) -> Any:
    return shoal.histogramdd(points, _BINS, _RANGE)[0]


def _dask_histogram(points: da.Array) -> Any:
    return da.histogramdd(points, _BINS, _RANGE)[0]


@contextlib.contextmanager
def _workers(computation: Computation) -> Iterator[Client]:
    """Start new workers, and warm up each with one run of `computation`."""
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit="1GB",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(lambda: computation(_points(_CHUNK_POINTS)).compute(scheduler="sync").size)
        yield client


def _peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _cpu_seconds(client: Client) -> float:
    return float(sum(client.run(time.process_time).values()))


def _run(client: Client, computation: Computation, count: int) -> Run:
    points = _points(count)
    cpu, start = _cpu_seconds(client), time.perf_counter()
    result = computation(points).compute()
    seconds = time.perf_counter() - start
    return Run(seconds, _cpu_seconds(client) - cpu, result)


def _measure(name: str, computation: Computation, count: int, repeats: int) -> Run:
    """Print and return the median times of several runs. Also print the peak memory of a worker."""
    with _workers(computation) as client:
        runs = [_run(client, computation, count) for _ in range(repeats)]
        peak = max(client.run(_peak_bytes).values())
    seconds = statistics.median(run.seconds for run in runs)
    cpu_seconds = statistics.median(run.cpu_seconds for run in runs)
    print(f"| {name} | {count:,} | {seconds:.1f} | {cpu_seconds:.1f} | {peak / 1e6:.0f} |")
    return Run(seconds, cpu_seconds, runs[0].result)


def _with_a_worker_killed(count: int, cpu_seconds: float) -> Any:
    """Return shoal's histogram from a run that loses a worker after `cpu_seconds` of work."""
    with _workers(_shoal_histogram) as client:
        worker_pid = min(client.run(os.getpid).values())
        due, future = (
            _cpu_seconds(client) + cpu_seconds,
            client.compute(_shoal_histogram(_points(count))),
        )
        while _cpu_seconds(client) < due and not future.done():
            time.sleep(0.1)
        if future.done():
            sys.exit("The histogram ended before a worker could be killed; pass more --points.")
        os.kill(worker_pid, signal.SIGKILL)
        return future.result()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chunked", description=__doc__)
    parser.add_argument("--points", type=int, default=10**9, help="default: %(default)s")
    parser.add_argument("--repeats", type=int, default=3, help="default: %(default)s")
    arguments = parser.parse_args()
    count, repeats = arguments.points, arguments.repeats
    if count < 10 * _CHUNK_POINTS or repeats < 1:
        parser.error(f"--points must be at least {10 * _CHUNK_POINTS}, and --repeats at least 1")

    print("| Job | Points | Seconds | CPU seconds | Peak MB of a worker |\n|---|---|---|---|---|")
    base = _measure("Generating alone", _generate, count, repeats)
    _measure("`shoal.histogramdd`", _shoal_histogram, count // 10, repeats)
    ours = _measure("`shoal.histogramdd`", _shoal_histogram, count, repeats)
    theirs = _measure("`dask.array.histogramdd`", _dask_histogram, count, 1)
    speedup = (theirs.seconds - base.seconds) / (ours.seconds - base.seconds)
    cpu_speedup = (theirs.cpu_seconds - base.cpu_seconds) / (ours.cpu_seconds - base.cpu_seconds)
    print(f"\nSpeedup without generating: {speedup:.1f}x, and {cpu_speedup:.1f}x in CPU time.")
    np.testing.assert_array_equal(ours.result, theirs.result)
    survived = _with_a_worker_killed(count, ours.cpu_seconds / 2)
    np.testing.assert_array_equal(survived, theirs.result)
    print("The counts equal Dask's, also with a worker killed halfway.")


if __name__ == "__main__":
    main()
