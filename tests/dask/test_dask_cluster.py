"""Tasks and partial results can be sent between worker processes."""

import os
import signal

import dask
import dask.array as da
import numpy as np
import pytest

import shoal
from tests.dask import test_dask_groupby as groupby
from tests.dask.test_dask import CASES, chunked, flat, ulps_of
from tests.support.checks import assert_same, refused

pytestmark = pytest.mark.backends("cpu")

# One for each kind of task and of partial result.
SENT = (
    *("segment_max-sorted", "segment_mean-offsets", "unsorted_segment_sum-unsorted"),
    "unsorted_segment_prod-unsorted",
    *("histogram-edges", "bincount-counts", "searchsorted-table", "sort-descending"),
    *("topk-least", "unique-counts"),
)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=tmp_path_factory.mktemp("workers"),
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_workers_give_the_results_in_memory(client):
    cases = {case.id: case.values for case in CASES}
    for name, arguments in map(cases.get, SENT):
        function = getattr(shoal, name)
        expected = flat(function(**arguments))
        lazy = flat(function(**chunked(np.random.default_rng(0), name, arguments)))
        for got, wanted in zip(dask.compute(*lazy, scheduler=client), expected, strict=True):
            assert_same(got, wanted, ulps_of(name))


def test_workers_group_along_any_axes(client):
    cases = {case.id: case.values for case in groupby.CASES}
    for label in "unsorted_segment_std-apart", "segment_last-map", "segment_quantile-last":
        name, arguments = cases[label]
        function = getattr(shoal, name)
        lazy = function(**groupby.chunked(name, arguments))
        groupby.assert_close(name, lazy.compute(scheduler=client), function(**arguments))


def test_options_reach_the_workers_and_their_errors_come_back(client):
    with shoal.options(check_indices=True):
        counts = shoal.bincount(da.arange(9, chunks=2), length=8)
    with refused(shoal.InvalidProblemError, "bincount", "x[8] is 8"):
        counts.compute(scheduler=client)


def test_a_worker_is_killed_midway(client, tmp_path):
    def kill_the_first_worker_to_reach_ten(chunk):
        with (tmp_path / str(os.getpid())).open("a") as log:
            log.write(".")
            if log.tell() < 10:
                return chunk
        try:
            (tmp_path / "killed").touch(exist_ok=False)
        except FileExistsError:
            return chunk
        os.kill(os.getpid(), signal.SIGKILL)

    points = np.random.default_rng(0).random((40_000, 3), "float32")
    lazy = da.from_array(points, (1000, 3))
    lazy = lazy.map_blocks(kill_the_first_worker_to_reach_ten, meta=points[:0])
    hist, _ = shoal.histogramdd(lazy, 4, [(0, 1)] * 3)
    expected, _ = np.histogramdd(points.astype(float), 4, [(0, 1)] * 3)
    np.testing.assert_array_equal(hist.compute(scheduler=client), expected)
    assert (tmp_path / "killed").exists()
