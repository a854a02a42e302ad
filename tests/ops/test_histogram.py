"""Behavior that is specific to `histogram`, `histogramdd` and `bincount`."""

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from torch import func

import shoal
from shoal.plans import BincountDescriptor, HistogramddDescriptor, HistogramDescriptor
from tests.cases.histogram import SAMPLES, inputs
from tests.cases.histogram.reference import HISTOGRAM, columns_of
from tests.support.checks import assert_matches, assert_same, refused
from tests.support.generated import QUICK


@pytest.mark.backends("cpu")
@pytest.mark.parametrize(
    "sample",
    [
        row
        for row in SAMPLES
        if row.operation.name == "histogramdd"
        and "32d" not in row.label
        and "int64" not in row.label
        and "flow" not in row.label
    ],
    ids=lambda row: row.id,
)
@np.errstate(invalid="ignore")
def test_the_reference_is_numpy_on_float64(sample):
    arguments = sample.arguments()
    got = sample.operation.reference(**arguments)
    columns = columns_of(arguments["sample"])
    ranges = zip(arguments["range"] or [None] * len(columns), columns, strict=True)
    arguments["range"] = [ends and np.array(ends, x.dtype).tolist() for ends, x in ranges]
    hist, edges = np.histogramdd(**arguments | {"sample": [x.astype(float) for x in columns]})
    for ours, theirs in zip(got, [hist, *edges], strict=True):
        assert_same(ours, theirs.astype(ours.dtype), sample.operation.ulps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@QUICK
@given(st.integers(1, 300), st.floats(-1e9, 1e9), st.floats(1e-6, 1e9))
def test_any_equal_bins_are_exact_beside_every_edge(backend, dtype, bins, low, width):
    width = max(width, 2 * bins * np.spacing(abs(low)), 2 * np.spacing(np.array(abs(low), dtype)))
    width = float(width)
    binning = inputs.Binning(bins, (low, low + width))
    x = inputs.values(np.random.default_rng(0), binning, [1000], dtype)
    arguments = {"x": x, **binning._asdict()}
    assert_matches(backend, HISTOGRAM(**backend.arrays(arguments)), HISTOGRAM, arguments)


@pytest.mark.frameworks
def test_edges_are_a_copy_of_those_given(backend):
    given = backend.array([0, 1, 3], "float64")
    _, edges = shoal.histogram(backend.array([1], "float32"), given)
    edges[0] = -1
    assert given.tolist() == [0, 1, 3]


def test_check_indices_names_the_first_value_that_bincount_would_skip(backend):
    with shoal.options(check_indices=True):
        assert shoal.bincount(backend.array([2, 0, 2])).tolist() == [1, 0, 2]
        with refused(shoal.InvalidProblemError, "bincount", "x[1] is -1"):
            shoal.bincount(backend.array([2, -1, 2]))
        with refused(shoal.InvalidProblemError, "bincount", "x[2] is 3"):
            shoal.bincount(backend.array([2, 0, 3]), length=3)


@pytest.mark.parametrize(
    ("describe", "fields", "words"),
    [
        (HistogramDescriptor, (2**31, 4, 0, 1), ("numel", "int32")),
        (HistogramDescriptor, (9, 0, 0, 1), ("num_bins", "0")),
        (HistogramDescriptor, (9, 4, 0, np.inf), ("(lo, hi)", "finite")),
        (HistogramDescriptor, (9, 4, 1, 1 + 2e-16, "float64"), ("(lo, hi)", "no width")),
        (HistogramddDescriptor, (9, 1, [4], [(1, 1 + 1e-9)]), ("ranges[0]", "no width")),
        (HistogramddDescriptor, (9, 33, [1] * 33, [(0, 1)] * 33), ("ndim", "33")),
        (HistogramddDescriptor, (9, 2, [4], [(0, 1)] * 2), ("bins", "2 dimensions")),
        (HistogramddDescriptor, (9, 2, [4, 4], [(0, 1), (1, 0)]), ("ranges[1]",)),
        (HistogramddDescriptor, (9, 2, [2**16] * 2, [(0, 1)] * 2), ("65536 x 65536",)),
        (BincountDescriptor, (9, 2**31), (str(2**31),)),
    ],
)
def test_descriptor_is_refused(describe, fields, words):
    with refused(shoal.InvalidProblemError, describe.__name__, *words):
        describe(*fields)


@pytest.mark.frameworks("torch")
class TestTorch:
    @pytest.fixture
    def x(self, backend):
        return backend.array([[0, 1, 4], [3, 3, 4]], "float32")

    @pytest.mark.parametrize("bins", [2, [0, 2, 4]])
    def test_only_the_weights_have_a_gradient(self, x, bins):
        x, weights = x[0].requires_grad_(), x[1].requires_grad_()
        counts, edges = shoal.histogram(x, bins)
        assert (counts.tolist(), edges.tolist()) == ([2, 1], [0, 2, 4])
        assert not counts.requires_grad
        assert not edges.requires_grad
        shoal.histogram(x, bins, weights=weights)[0].backward(x.new_tensor([5, 7]))
        assert weights.grad.tolist() == [5, 5, 7]
        assert x.grad is None or not x.grad.any()

    def test_a_sample_may_be_its_own_weights(self, x):
        gradient = func.grad(lambda x: shoal.histogram(x, 2, (0, 3), weights=x)[0].sum())(x[0])
        assert gradient.tolist() == [1, 1, 0]

    def test_vmap_needs_a_range(self, x):
        with refused(shoal.InvalidProblemError, "histogram", "pass range"):
            func.vmap(lambda row: shoal.histogram(row, 2)[0])(x)
        counts = func.vmap(lambda row: shoal.histogram(row, 2, (0, 4))[0])(x)
        assert counts.tolist() == [[2, 1], [0, 3]]

    def test_vmap_needs_a_length(self, x):
        with refused(shoal.InvalidProblemError, "bincount", "pass length"):
            func.vmap(shoal.bincount)(x.long())
        counts = func.vmap(lambda row: shoal.bincount(row, length=4))(x.long())
        assert counts.tolist() == [[1, 1, 0, 0], [0, 0, 0, 2]]


@pytest.mark.large
@pytest.mark.backends("cuda")
@pytest.mark.parametrize("bins", [8, 2**20])
@pytest.mark.parametrize("size", [2**31 + 8, 2**32 + 8])
def test_a_count_over_2_to_the_31(backend, size, bins):
    x = torch.zeros(size, dtype=torch.uint8, device=backend.device)
    x[-3:] = 7
    for counts in (shoal.histogram(x, bins, (0, bins))[0], shoal.bincount(x, minlength=bins)):
        assert counts[:8].tolist() == [size - 3, 0, 0, 0, 0, 0, 0, 3]
        assert not counts[8:].any()


@pytest.mark.frameworks("torch")
def test_bincount_maps_over_weights_without_a_length(backend):
    ids, weights = backend.array([0, 2, 2]), backend.array([[1.0, 2, 4], [8, 16, 32]])
    assert torch.func.vmap(lambda w: shoal.bincount(ids, w))(weights).tolist() == [
        [1, 0, 6],
        [8, 0, 48],
    ]


@pytest.mark.frameworks
def test_bincount_of_a_mask(backend):
    assert shoal.bincount(backend.array([True, False, True])).tolist() == [1, 2]


def test_half_weights_do_not_overflow(backend):
    x, weights = (
        backend.array(np.zeros(70_000), "float32"),
        backend.array(np.ones(70_000), "float16"),
    )
    assert shoal.histogram(x, 1, (0, 2**-20), weights=weights)[0].tolist() == [70_000]
    assert shoal.histogram(x, 1, (0, 2**-20), weights=weights, density=True)[0].tolist() == [2**20]


def test_a_range_of_a_few_subnormals_is_refused(backend):
    with refused(shoal.InvalidProblemError, "histogram", "range", "too narrow"):
        shoal.histogram(backend.array([0.0]), 10, (0, 1.3e-322))


@pytest.mark.frameworks
@pytest.mark.backends("cpu")
@pytest.mark.parametrize("wrong", [0.5, np.nan])
def test_the_first_edge_out_of_order_is_named(backend, wrong):
    edges = np.arange(8, dtype=float)
    edges[[3, 6]] = wrong
    with refused(shoal.InvalidProblemError, "histogram", f"{wrong} after 2.0, at position 3"):
        shoal.histogram(backend.array([1], "float32"), backend.array(edges, "float32"))


@pytest.mark.frameworks("torch")
@pytest.mark.parametrize("gives_edges", [False, True])
def test_edges_and_ranges_are_read_under_transforms(backend, gives_edges):
    x = backend.array([0, 1, 3, 4], "float32")
    bins = backend.array([0, 2, 4], "float32") if gives_edges else 2

    def upper(weights):
        return shoal.histogram(x, bins, weights=weights)[0][1]

    assert func.grad(upper)(x).tolist() == [0, 0, 1, 1]
    assert func.jvp(upper, (x,), (x,))[1].tolist() == 7
    assert func.vmap(upper)(torch.stack([x, 2 * x])).tolist() == [7, 14]
