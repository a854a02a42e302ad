"""The scans across tiles and parts, on long segments, and at the ends of the floats' range."""

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

import shoal
from shoal._core import dtypes
from shoal._core.dtypes import FLOAT32
from shoal._interop.torch import backward
from shoal._ops.scan import cpu, cuda
from shoal._ops.scan.op import SCAN, Scan
from tests.cases.scan.reference import SCANS
from tests.cases.scan.samples import SWITCHES, sample
from tests.support.assertions import assert_rejected
from tests.support.checks import assert_matches, bits
from tests.support.generated import QUICK, SEEDS
from tests.support.launches import h100, launches, spec
from tests.support.points import Point


@pytest.fixture
def small_parts(retune):
    """Small inputs then take every pass."""
    retune(cpu, MIN_PART_ROWS=7, MIN_PART_ELEMENTS=1)
    retune(cuda, MAX_NARROWED_ELEMENTS=0, MAX_UNSCANNED_CARRIES=0)


def check(backend, op, arguments):
    assert_matches(backend, SCANS[op](**backend.arrays(arguments)), SCANS[op], arguments)


def whole(backend, op, data, **switches):
    """Scan `data` as one segment."""
    return SCANS[op](data=data, offsets=backend.array([0, len(data)]), **switches)


@pytest.mark.usefixtures("small_parts")
@QUICK
@given(
    rng=SEEDS,
    rows=st.sampled_from([1, 17, 68, 69, 136, 137, 1088, 4352, 4353, 9000]),
    width=st.sampled_from([1, 2, 3, 8, 33]),
    count=st.sampled_from([1, 3, 200, 20000]),
    switches=st.sampled_from(SWITCHES),
)
def test_generated_offsets(backend, rng, rows, width, count, switches):
    offsets = np.sort(rng.integers(-1, rows + 2, count + 1))
    data = rng.integers(-9, 10, (rows, width)).astype("float32")
    check(backend, "sum", {"data": data, "offsets": offsets, **switches})


@pytest.mark.frameworks("torch")
@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("switches", SWITCHES, ids=str)
@pytest.mark.parametrize(("op", "row"), [("prod", ()), ("prod", (20,)), ("max", (20,))], ids=str)
def test_carries_of_gradients(backend, op, row, switches):
    case = sample(op, "sorted" if row else "offsets", "skew", row=row, **switches)
    point = Point(backend, case.operation, case.arguments(), "data")
    result, cotangent = point.f(point.x.requires_grad_()), point.like(point.output)
    assert_matches(backend, result, case.operation, point.arguments)
    result.backward(backend.array(cotangent))
    point.assert_gradient(case, point.x.grad, cotangent)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("rows", "width"), [(150000, 32), (5000, 70), (3, 5000)])
def test_segments_that_cross_many_spans(backend, rows, width, reverse):
    data = np.random.default_rng(0).integers(-9, 10, (rows, width)).astype("float32")
    offsets = np.array([0, rows // 9, rows // 8, rows - 1])
    check(backend, "sum", {"data": data, "offsets": offsets, "reverse": reverse})


@pytest.mark.parametrize("reverse", [False, True])
def test_a_tile_of_mostly_empty_segments(backend, reverse):
    offsets = np.repeat([0, 5, 6, 4351, 4352, 4400, 6000], [9, 200000, 1, 1, 3, 200000, 5])
    arguments = {"data": np.ones(6000, "float32"), "offsets": offsets, "reverse": reverse}
    check(backend, "sum", arguments)


@pytest.mark.parametrize("order", ["offsets", "unsorted"])
def test_64_bit_positions(backend, retune, order):
    retune(dtypes, INT32_COUNTER_LIMIT=0)
    check(backend, "sum", sample("sum", order, "tiles", row=(5,), reverse=True).arguments())


def test_sparse_ids_need_no_table(backend):
    ids = np.array([700, 3, 700, -1, 3])
    check(backend, "sum", {"data": np.float32([1, 2, 4, 8, 16]), "segment_ids": ids})


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("op", ["max", "min"])
def test_the_first_zero_keeps_its_sign(backend, op):
    data = np.zeros(10000, "float32")
    data[0] = -0.0
    assert (bits(backend.numpy(whole(backend, op, backend.array(data)))) == 2**31).all()


@pytest.mark.usefixtures("small_parts")
def test_infinity_is_carried(backend):
    data = np.ones(10000, "float32")
    data[3] = np.inf
    check(backend, "sum", {"data": data, "offsets": np.array([0, 9000, 10000])})


@pytest.mark.frameworks("torch")
@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize(("dtype", "power"), [("float32", 100), ("float64", 1000)])
@pytest.mark.parametrize("sign", [1, -1])
def test_products_and_their_gradients_come_back_into_range(backend, dtype, power, sign):
    data = np.repeat([2.0 ** (sign * power), 2.0 ** (-sign * power)], 3000).astype(dtype)
    x = backend.array(data).requires_grad_()
    result = whole(backend, "prod", x)
    assert result[[3000, -2, -1]].tolist() == [np.inf if sign > 0 else 0, data[0], 1]
    result[-1].backward()
    np.testing.assert_array_equal(backend.numpy(x.grad), 1 / data)


def test_small_terms_survive_a_large_carry(backend):
    data = np.full(100000, 0.25, "float32")
    data[0] = 2**24
    result = backend.numpy(whole(backend, "sum", backend.array(data)))
    np.testing.assert_allclose(result, data.cumsum(dtype=float), 1e-6)


@pytest.mark.parametrize("rows", [3, 10000])
def test_offsets_that_decrease_are_rejected(backend, rows):
    def call(backend):
        offsets = np.arange(20001) * rows // 20000
        offsets[-9] = 0
        data = backend.array(np.ones(rows, "float32"))
        return shoal.segment_cumsum(data, offsets=backend.array(offsets))

    assert_rejected(backend, call, "offsets must not decrease")


@pytest.mark.frameworks("torch")
@pytest.mark.parametrize("op", SCANS)
def test_a_backward_pass_of_a_new_size_runs_no_python(backend, monkeypatch, op):
    def gradient(rows):
        x = backend.array(np.ones(rows, "float32")).requires_grad_()
        result = whole(backend, op, x, exclusive=True)
        return torch.autograd.grad(result, x, torch.ones_like(x))[0]

    gradient(50)
    monkeypatch.delattr(backward.SavedCall, "linear_maps")
    assert gradient(60)[0] == 59


@pytest.mark.parametrize(
    ("shape", "count"), [((4352,), 1), ((1365, 3), 1), ((200, 20), 1), ((2**21,), 2), ((2**25,), 3)]
)
def test_the_number_of_launches(shape, count):
    params = Scan("sum", "offsets", 99, False, False, FLOAT32)
    assert len(launches(h100(), SCAN, params, spec("float32", *shape), spec("int64", 100))) == count


@pytest.mark.large
class TestLarge:
    @pytest.mark.backends("cpu", "cuda")
    def test_a_count_does_not_stall(self, backend):
        result = backend.numpy(whole(backend, "sum", backend.array(np.ones(2**25, "float32"))))
        np.testing.assert_array_equal(result, np.arange(1, 2**25 + 1).astype("float32"))

    @pytest.mark.backends("cuda")
    @pytest.mark.parametrize("shape", [(2**31 + 5,), (2**24 + 1, 128)])
    def test_over_2_to_the_31_elements(self, backend, shape):
        data = torch.zeros(shape, dtype=torch.float16, device=backend.device)
        data[0] = data[-1] = 1
        for reverse in (False, True):
            result = whole(backend, "sum", data, reverse=reverse)
            assert (result[1:-1] == 1).all()
            assert (result[0 if reverse else -1] == 2).all()
