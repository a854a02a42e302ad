"""Streams, threads and graphs, which only a real GPU has."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import shoal
from tests.cases import plan_samples, samples
from tests.support.backends import stored
from tests.support.checks import as_tuple, assert_matches, refused
from tests.support.planning import Rig
from tests.support.streams import SideStream

pytestmark = [pytest.mark.backends("cuda"), pytest.mark.frameworks()]


class LateInputs:
    """Sets the arrays in `given` to zero, until `arrive` copies the NumPy `values` into them."""

    def __init__(self, backend, given, values):
        self._copies = [
            (given[name][stored(value)], backend.array(value[stored(value)]))
            for name, value in values.items()
            if isinstance(value, np.ndarray)
        ]
        for target, _ in self._copies:
            target[...] = 0
        torch.cuda.synchronize()

    def arrive(self):
        for target, source in self._copies:
            target[...] = source


def late_operands(rig):
    arrays = {name: buffer.array for name, buffer in rig.buffers.items()}
    return LateInputs(rig.backend, arrays, rig.problem.inputs)


@samples("streams")
class TestFunctions:
    def test_busy_side_stream(self, backend, sample):
        arguments, side = sample.arguments(), SideStream(backend)
        given = backend.arrays(arguments)
        inputs = LateInputs(backend, given, arguments)
        with side.current():
            sample.operation(**given)  # compiling and allocating would outlast the delay
            side.occupy()
            inputs.arrive()
            result = sample.operation(**given)
        torch.cuda.synchronize()
        assert_matches(backend, result, sample.operation, arguments)

    def test_fresh_thread_with_a_warm_cache(self, backend, sample):
        arguments = sample.arguments()
        given = backend.arrays(arguments)
        inputs = LateInputs(backend, given, arguments)
        sample.operation(**given)
        inputs.arrive()
        torch.cuda.synchronize()
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(sample.operation, **given).result()
        torch.cuda.synchronize()
        assert_matches(backend, result, sample.operation, arguments)

    def test_graph(self, backend, sample):
        arguments = sample.arguments()
        given = backend.arrays(arguments)
        inputs = LateInputs(backend, given, arguments)
        sample.operation(**given)
        result, replay = SideStream(backend).capture(lambda: sample.operation(**given))
        replay()
        torch.cuda.synchronize()
        inputs.arrive()
        torch.cuda.synchronize()
        replay()
        torch.cuda.synchronize()
        assert_matches(backend, result, sample.operation, arguments)

    @pytest.mark.frameworks("torch")
    def test_neither_pass_synchronizes(self, backend, sample):
        arguments = sample.arguments()
        given = backend.arrays(arguments)
        leaves = [given[name].requires_grad_() for name in sample.operation.differentiable(given)]
        torch.cuda.set_sync_debug_mode("error")
        try:
            result = sample.operation(**given)
            if leaves:
                as_tuple(result)[0].sum().backward()
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert_matches(backend, result, sample.operation, arguments)
        assert all(leaf.grad.shape == leaf.shape for leaf in leaves)


@plan_samples("streams")
class TestPlans:
    @pytest.mark.parametrize("passed", ["nothing", "stream", "handle"])
    def test_busy_side_stream(self, backend, sample, passed):
        rig, side = Rig(backend, sample), SideStream(backend)
        inputs = late_operands(rig)
        side.occupy()
        with side.current():
            inputs.arrive()
            if passed == "nothing":
                rig.run()
        if passed != "nothing":
            rig.run(stream=getattr(side, passed))
        torch.cuda.synchronize()
        rig.assert_right()

    def test_fresh_thread(self, backend, sample):
        rig = Rig(backend, sample)
        torch.cuda.synchronize()
        with ThreadPoolExecutor(1) as pool:
            pool.submit(rig.run).result()
        torch.cuda.synchronize()
        rig.assert_right()

    def test_graph_needs_no_warm_up(self, backend, sample):
        check_graph(Rig(backend, sample))


def check_graph(rig):
    _, replay = SideStream(rig.backend).capture(rig.run)
    rig.assert_untouched()
    for _ in range(2):
        rig.restore()
        torch.cuda.synchronize()
        replay()
        torch.cuda.synchronize()
        rig.assert_right()


@pytest.mark.parametrize("deterministic", [False, True])
@plan_samples("strided")
def test_graph_of_strided_operands_needs_no_warm_up(backend, sample, deterministic):
    rig = Rig(backend, sample, preference=shoal.plans.PlanPreference(deterministic=deterministic))
    rig.lay_out("strided", rig.values)
    check_graph(rig)


def test_nothing_is_read_under_capture(backend):
    data, ids = backend.array([1, 2, 4], "float32"), backend.array([0, 0, 1])
    shoal.segment_sum(data, ids, 2)

    def work():
        with refused(shoal.InvalidProblemError, "segment_sum", "pass num_segments"):
            shoal.segment_sum(data, ids)
        expectation = refused(shoal.InvalidProblemError, "segment_sum", "check_indices")
        with shoal.options(check_indices=True), expectation:
            shoal.segment_sum(data, ids, 2)
        return shoal.segment_sum(data, ids, 2)

    result, replay = SideStream(backend).capture(work)
    replay()
    torch.cuda.synchronize()
    assert result.tolist() == [3, 4]


@pytest.mark.parametrize("name", ["unique", "unique_consecutive"])
def test_distinct_values_are_not_counted_under_capture(backend, name):
    function, x = getattr(shoal, name), backend.array([1, 1, 2, 4, 4], "float32")
    function(x, size=4)

    def work():
        with refused(shoal.InvalidProblemError, name, "pass size"):
            function(x)
        return function(x, size=4)

    result, replay = SideStream(backend).capture(work)
    replay()
    torch.cuda.synchronize()
    assert result.tolist() == [1, 2, 4, 0]


def test_histograms_read_nothing_under_capture(backend):
    x, ids = backend.array([0, 1, 4], "float32"), backend.array([0, 2, 2])
    edges = backend.array([0, 0.5, 4], "float64")

    def count():
        return shoal.histogram(x, edges)[0], shoal.bincount(ids, length=3)

    def work():
        with refused(shoal.InvalidProblemError, "histogram", "pass range"):
            shoal.histogram(x)
        with refused(shoal.InvalidProblemError, "histogramdd", "pass range"):
            shoal.histogramdd([x, x], range=[(0, 1), None])
        with refused(shoal.InvalidProblemError, "bincount", "pass length"):
            shoal.bincount(ids, minlength=3)
        return count()

    count()
    results, replay = SideStream(backend).capture(work)
    replay()
    torch.cuda.synchronize()
    assert [result.tolist() for result in results] == [[1, 2], [1, 0, 2]]
