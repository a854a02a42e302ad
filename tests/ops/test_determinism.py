"""What `deterministic=True` promises: the same bits on every run, and sums that are blocked."""

import numpy as np
import pytest
import torch

import shoal
from tests.cases.histogram import samples as histograms
from tests.cases.scatter import inputs
from tests.cases.scatter.inputs import Shapes
from tests.cases.scatter.reference import BY_OP
from tests.cases.segment import reference as segment
from tests.cases.statistics import reference as statistics
from tests.support.checks import as_tuple, assert_same

pytestmark = pytest.mark.frameworks("torch")
SEGMENTS, ONES = 300, 2**25


@pytest.fixture
def count(backend):
    """Of rows. On a GPU they fill many blocks, which race."""
    return 2**17 if backend.name == "cuda" else 2000


def noise(rng, *shape):
    """Values whose sums and products round, and stay in range."""
    return rng.normal(1, 0.001, shape).astype("float32")


def assert_repeats(backend, operation, arguments):
    """The result and every gradient, with any number of threads."""
    given, first, upstream = backend.arrays(arguments), None, None
    leaves = [given[name].requires_grad_() for name in operation.differentiable(given)]
    for run in range(100 if backend.name == "cuda" else 3):
        with shoal.options(deterministic=True, threads=1 + run % 3):
            result = as_tuple(operation(**given))[0]
            if upstream is None:
                upstream = backend.array(noise(np.random.default_rng(0), *result.shape))
            arrays = result.detach(), *torch.autograd.grad(result, leaves, upstream)
        flat = torch.cat([array.flatten() for array in arrays])
        first = flat if first is None else first
        assert torch.equal(flat.view(torch.int32), first.view(torch.int32))
    assert first.isfinite().all()


def segment_arguments(rng, count, width):
    ids = rng.zipf(1.3, count) % SEGMENTS
    return {"data": noise(rng, count, width), "segment_ids": ids, "num_segments": SEGMENTS}


@pytest.mark.parametrize(
    ("family", "op", "width"),
    [
        *((family, op, 4) for family in (segment, statistics) for op in family.OPS),
        (segment, "mean", 40),
        (statistics, "softmax", 40),
    ],
    ids=lambda value: getattr(value, "__package__", None),
)
def test_segments_repeat(backend, count, family, op, width):
    arguments = segment_arguments(np.random.default_rng(0), count, width)
    assert_repeats(backend, family.operation(op, "unsorted"), arguments)


@pytest.mark.parametrize(
    ("op", "order"), [("sum", "sorted"), *((op, "unsorted") for op in segment.OPS)]
)
def test_rows_and_weights_repeat(backend, count, op, order):
    rng = np.random.default_rng(0)
    arguments = segment_arguments(rng, count, 4)
    arguments |= {"rows": rng.integers(0, count // 8, count), "weights": noise(rng, count)}
    if order == "sorted":
        arguments["segment_ids"].sort()
    assert_repeats(backend, segment.operation(op, order), arguments)


@pytest.mark.parametrize("layout", ["columns", "lines", "rows"])
@pytest.mark.parametrize("op", ["gather", *segment.OPS])
def test_scatters_repeat(backend, count, op, layout):
    rng = np.random.default_rng(0)
    shapes = Shapes((SEGMENTS, 4), 0, (count, 4), (1,) * (layout == "rows"))
    if layout == "lines":
        shapes = Shapes((4, SEGMENTS), 1, (4, count))
    arguments = inputs.arguments(rng, op, shapes, "skew")
    arguments |= {name: noise(rng, *arguments[name].shape) for name in BY_OP[op].derivatives}
    assert_repeats(backend, BY_OP[op], arguments)


@pytest.mark.parametrize(
    ("make", "binning", "options"),
    [
        (histograms.line, "tenths", {}),
        (histograms.line, "unequal", {}),
        (histograms.line, "many", {"spread": "same"}),
        (histograms.points, "tenths sevenths", {}),
        (histograms.ids, 99, {"spread": "negative"}),
    ],
)
def test_weighted_histograms_repeat(backend, count, make, binning, options):
    """The weights are float64, since rounding to float32 would hide the order of a sum."""
    sample = make(binning, (count,) if make is histograms.line else count, **options)
    weights = np.random.default_rng(0).normal(size=count)
    assert_repeats(backend, sample.operation, sample.arguments() | {"weights": weights})


@pytest.mark.large
@pytest.mark.backends("cpu", "cuda")
class TestBlocked:
    """A running float32 sum of ones stops at 2^24."""

    @pytest.fixture
    def ones(self, backend):
        return torch.ones(ONES, device=backend.device)

    @pytest.fixture
    def ids(self, backend):
        return torch.zeros(ONES, dtype=torch.int32, device=backend.device)

    def test_groups(self, ones, ids):
        assert shoal.segment_sum(ones, shoal.group(ids, 1)).tolist() == [ONES]

    def test_rows_and_their_gradient(self, ones, ids):
        data = ones.new_ones(1).requires_grad_()
        total = shoal.unsorted_segment_sum(data, ids, 1, rows=ids, weights=ones, deterministic=True)
        total.backward()
        assert (total.tolist(), data.grad.tolist()) == ([ONES], [ONES])

    @pytest.mark.parametrize(("axis", "broadcast"), [(0, False), (1, False), (0, True)])
    def test_scatter(self, ones, ids, axis, broadcast):
        updates, index = (x[:, None].expand(ONES, 2) for x in (ones, ids))
        updates, index = (x.movedim(0, axis) for x in (updates, index))
        index = index if broadcast else index.contiguous()
        input = ones.new_zeros(1, 2).movedim(0, axis)
        total = shoal.scatter_add(input, axis, index, updates, deterministic=True)
        assert total.flatten().tolist() == [ONES] * 2

    def test_gradient_of_a_gather(self, ones, ids):
        input = ones.new_ones(1).requires_grad_()
        with shoal.options(deterministic=True):
            gathered = shoal.gather(input, 0, ids)
        gathered.backward(ones)
        assert input.grad.tolist() == [ONES]

    @pytest.mark.parametrize("order", ["sorted", "unsorted"])
    def test_statistics(self, backend, ones, ids, order):
        def assert_gives(op, value):
            with shoal.options(deterministic=True):
                result = statistics.operation(op, order)(data=ones, segment_ids=ids)
            extremes = backend.numpy(torch.stack(result.aminmax()))
            assert_same(extremes, np.full(2, value, "float32"), ulps=16)

        assert_gives("softmax", 1 / ONES)
        ones[::2] = -1
        assert_gives("var", 1)
