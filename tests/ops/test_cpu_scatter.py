"""The CPU's gathers and scatters, on shapes that reach every loop order and kind of staging."""

import ml_dtypes
import numpy as np
import pytest
import torch

import shoal
from shoal import plans
from shoal._ops.scatter.cpu import algorithms, tuning
from shoal._runtime.cpu import queue

UFUNCS = {"sum": np.add, "mean": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
# Each entry is the shape of the index, the axis, and the target's size on that axis.
SHAPES = [
    ((300,), 0, 40),
    ((30,), 0, 4000),
    ((70, 150), 0, 50),
    ((9, 150), 0, 400),
    ((150, 70), 1, 50),
    ((1500, 9), 1, 400),
    ((1500, 3), 1, 5),
    ((35, 301), 1, 3),
    ((7, 37), 1, 5),
    ((300, 3), 0, 20),
    ((7, 3), 0, 200),
    ((200, 1), 1, 30),
    ((200, 4, 2), 1, 3),
    ((3, 40, 2, 35), 1, 17),
    ((2, 1, 2, 3, 2, 2, 1, 3), 3, 4),
    ((5, 3), 0, 0),
    ((0, 3), 0, 4),
]
LAYOUTS = {
    "contiguous": lambda array: array,
    "transposed": np.asfortranarray,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "gapped": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
}


def problem(shape, axis, dim_size, dtype, broadcast, rng):
    """Return operands of small integers, whose sums are exact. Some indices are out of range."""
    target = rng.integers(-2, 3, (*shape[:axis], dim_size, *shape[axis + 1 :])).astype(dtype)
    drawn = [size if at == axis or not broadcast else 1 for at, size in enumerate(shape)]
    index = rng.integers(-1, dim_size + 1, drawn)
    return target, np.broadcast_to(index, shape), rng.integers(-1, 3, shape).astype(dtype)


def indexed_elements(target, axis, index):
    inside = (index >= 0) & (index < target.shape[axis])
    elements = list(np.nonzero(inside))
    elements[axis] = index[inside]
    return tuple(elements), inside


def scattered(target, axis, index, updates, op, include_self):
    elements, inside = indexed_elements(target, axis, index)
    totals = target.astype(np.float64 if target.dtype.kind == "f" else target.dtype)
    counts = np.zeros(target.shape)
    np.add.at(counts, elements, 1)
    if not include_self:
        totals[elements] = {"sum": 0, "mean": 0, "prod": 1}.get(op, updates[inside])
    UFUNCS[op].at(totals, elements, updates[inside])
    totals = totals / np.maximum(counts + include_self, 1) if op == "mean" else totals
    with np.errstate(over="ignore"):
        return totals.astype(target.dtype)


def laid_out(arrays, layout, broadcast):
    target, index, updates = arrays
    lay = LAYOUTS[layout]
    return lay(target), index if broadcast else lay(index.copy()), lay(updates)


@pytest.mark.parametrize("broadcast", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_gather(layout, broadcast):
    rng = np.random.default_rng(0)
    for shape, axis, dim_size in SHAPES:
        arrays = problem(shape, axis, dim_size, "float32", broadcast, rng)
        target, index, _ = laid_out(arrays, layout, broadcast)
        elements, inside = indexed_elements(target, axis, index)
        expected = np.zeros(shape, target.dtype)
        expected[inside] = target[elements]
        np.testing.assert_array_equal(shoal.gather(target, axis, index), expected)


@pytest.mark.parametrize("width", [9, 16, 49, 1030])
@pytest.mark.parametrize("dtype", ["int16", "float64"])
def test_gather_of_whole_rows(dtype, width):
    target = np.arange(1, 1 + 20 * width).astype(dtype).reshape(20, width)
    index = np.array([19, -1, 0, 3, 3, 20, 2**40, 19])[:, None]
    expected = np.where((index >= 0) & (index < 20), target[index[:, 0] % 20], 0)
    found = shoal.gather(target, 0, np.broadcast_to(index, expected.shape))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("vectors", [False, True])
@pytest.mark.parametrize("length", [2, 16, 37])
def test_gather_from_slices_that_share_their_indices(vectors, length, retune):
    retune(algorithms, has_feature=lambda _: vectors)
    target = np.arange(1, 1 + 35 * 9, dtype=np.float32).reshape(35, 9)
    index = np.resize([8, 2**32 + 1, 0, -1, 9, 3, -(2**63)], length)
    expected = np.where((index >= 0) & (index < 9), target[:, index.clip(0, 8)], 0)
    found = shoal.gather(target, 1, np.broadcast_to(index, expected.shape))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("op", "dtype", "include_self", "deterministic"),
    [
        ("sum", "float32", True, False),
        ("sum", "float32", False, True),
        ("mean", "float16", True, False),
        ("mean", "float64", False, False),
        ("prod", "int8", False, False),
        ("prod", "float32", True, False),
        ("max", "float16", False, False),
        ("min", "int64", True, False),
    ],
)
def test_scatter(op, dtype, include_self, deterministic):
    rng = np.random.default_rng(0)
    for shape, axis, dim_size in SHAPES:
        for layout, broadcast in [
            ("contiguous", True),
            ("gapped", True),
            *((x, False) for x in LAYOUTS),
        ]:
            arrays = problem(shape, axis, dim_size, dtype, broadcast, rng)
            target, index, updates = laid_out(arrays, layout, broadcast)
            expected = scattered(target, axis, index, updates, op, include_self)
            options = {"include_self": include_self, "deterministic": deterministic}
            shoal.scatter_reduce(target, axis, index, updates, op, out=target, **options)
            np.testing.assert_array_equal(target, expected, f"{shape} {layout} {broadcast}")


@pytest.mark.parametrize("broadcast", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis", "dim_size"),
    [((1 << 19,), 0, 999), ((8191, 70), 0, 300), ((2049, 300), 0, 70000), ((700, 900), 1, 64)],
)
def test_threads_do_not_change_the_bits(shape, axis, dim_size, broadcast):
    rng = np.random.default_rng(0)
    target, index, _ = problem(shape, axis, dim_size, "float32", broadcast, rng)
    updates = rng.standard_normal(shape, np.float32)
    expected = scattered(target, axis, index, updates, "sum", True)
    elements, inside = indexed_elements(target, axis, index)
    for count in (1, 3):
        with shoal.options(threads=count):
            result = shoal.scatter_add(target, axis, index, updates, deterministic=True)
            np.testing.assert_array_equal(result, expected)
            np.testing.assert_array_equal(
                shoal.gather(target, axis, index)[inside], target[elements]
            )


@pytest.mark.parametrize("shape", [(3000,), (3000, 3)])
@pytest.mark.parametrize(("op", "include_self"), [("sum", True), ("max", False), ("mean", True)])
@pytest.mark.parametrize(("always", "threads"), [(True, 3), (False, 3), (False, 7)])
def test_threads_split_the_indices_of_a_large_target(
    shape, op, include_self, always, threads, retune
):
    retune(queue, BYTES_PER_THREAD=1)
    retune(tuning, MIN_SHARED_TARGET_BYTES=0, MIN_SPLIT_TARGET_BYTES=0 if always else 1 << 30)
    target, index, updates = problem(shape, 0, 500, "float32", True, np.random.default_rng(0))
    with shoal.options(threads=threads):
        result = shoal.scatter_reduce(target, 0, index, updates, op, include_self=include_self)
    np.testing.assert_allclose(result, scattered(target, 0, index, updates, op, include_self), 2e-7)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("dtype", ["float32", ml_dtypes.bfloat16])
def test_sum_of_ones_is_exact(dtype, deterministic):
    index, ones = (np.broadcast_to(x, 1 << 25) for x in (np.int32(0), np.ones((), dtype)))
    total = shoal.scatter_add(np.zeros(1, dtype), 0, index, ones, deterministic=deterministic)
    assert float(total[0]) == 1 << 25


def test_gradient_of_a_gather_does_not_stall():
    target, index = torch.zeros(1, requires_grad=True), torch.zeros(1 << 25, dtype=torch.uint8)
    shoal.gather(target, 0, index).sum().backward()
    assert target.grad == 1 << 25


@pytest.mark.parametrize("hot", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis", "dim_size", "broadcast"),
    [
        ((4000,), 0, 50, False),
        ((4000,), 0, 99_999, False),
        ((9, 4000), 1, 9999, False),
        ((4000, 9), 0, 9999, False),
        ((4000, 70), 0, 1000, True),
        ((4000, 70), 0, 9999, True),
    ],
)
def test_small_updates_of_a_large_element_are_not_lost(
    shape, axis, dim_size, broadcast, hot, retune
):
    """Each update is below half an ulp of its element. Only the last slice has a hot element."""
    retune(queue, BYTES_PER_THREAD=1)
    target, index, _ = problem(
        shape, axis, dim_size, "float32", broadcast, np.random.default_rng(0)
    )
    slices = np.moveaxis(index := index.copy(), axis, -1)
    if hot:
        slices[... if broadcast or index.ndim == 1 else -1, -1000:] = 7
    index = np.broadcast_to(index[:, :1].copy(), shape) if broadcast else index
    target, updates = np.ones_like(target), np.full(shape, 5e-8, np.float32)
    with shoal.options(threads=3):
        result = shoal.scatter_add(target, axis, index, updates)
    np.testing.assert_allclose(result, scattered(target, axis, index, updates, "sum", True), 5e-6)


@pytest.mark.parametrize("include_self", [False, True])
@pytest.mark.parametrize("dim_size", [2, 999])
@pytest.mark.parametrize(("width", "broadcast"), [(1, False), (3, True), (20, True), (20, False)])
def test_products_keep_their_range(width, broadcast, dim_size, include_self):
    factors = np.array([2.0**900] * 3 + [2.0**-900] * 3 + [1e300, 1e300, 0])
    updates = factors[:, None] * (1 + np.arange(width) % 2)
    index = np.broadcast_to(np.array([0] * 6 + [1] * 3)[:, None], updates.shape)
    target = np.full((dim_size, width), 3.0)
    index, expected = index if broadcast else index.copy(), target.copy()
    expected[0], expected[1] = (1 + np.arange(width) % 2) ** 6 * 3**include_self, 0
    result = shoal.scatter_reduce(target, 0, index, updates, "prod", include_self=include_self)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("op", ["sum", "mean", "max"])
@pytest.mark.parametrize(("dtype", "signalling"), [("float32", 0x7F800001), ("float16", 0x7C01)])
def test_elements_without_updates_keep_their_bits(op, dtype, signalling):
    target = np.array([0.0, -0.0, 1.0], dtype)
    bits = target.view(f"u{target.itemsize}")
    bits[0] = signalling
    result = shoal.scatter_reduce(target, 0, [2, 2], np.ones(2, dtype), op, deterministic=True)
    np.testing.assert_array_equal(result.view(bits.dtype)[:2], bits[:2])


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize(
    ("op", "dtype"), [("sum", "float32"), ("sum", "int16"), ("prod", "float64"), ("max", "float32")]
)
def test_many_narrow_rows(op, dtype, width):
    rng = np.random.default_rng(0)
    target, index, updates = problem((1 << 18, width), 0, 5000, dtype, True, rng)
    target = np.concatenate([target, target[:2]])
    index = np.broadcast_to(np.where(index[:, :1] < 5000, index[:, :1], -1), index.shape)
    expected = scattered(target, 0, index, updates, op, True)
    bits = target.view(f"u{target.itemsize}")
    bits[-2:] = np.array([[-0.0], [np.inf if target.dtype.kind == "f" else 0]], dtype).view(
        bits.dtype
    )
    bits[-1] += 1  # a signalling NaN
    result = shoal.scatter_reduce(target, 0, index, updates, op)
    np.testing.assert_array_equal(result[:-2], expected[:-2])
    np.testing.assert_array_equal(result.view(bits.dtype)[-2:], bits[-2:])


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("lean", [False, True])
def test_a_plan_has_room_for_every_layout(lean, exact):
    rng = np.random.default_rng(0)
    for shape, axis, dim_size in SHAPES:
        descriptor = plans.ScatterAddDescriptor(shape, axis, dim_size)
        limit = 0 if lean else None
        try:
            plan = plans.ScatterAddPlan.select(descriptor, plans.PlanPreference(limit, exact))
        except shoal.WorkspaceTooSmallError as error:
            plan = plans.ScatterAddPlan.select(
                descriptor, plans.PlanPreference(error.needed, exact)
            )
        for layout in LAYOUTS:
            for broadcast in (False, True):
                arrays = problem(shape, axis, dim_size, "float32", broadcast, rng)
                out, index, updates = laid_out(arrays, layout, broadcast)
                expected = scattered(out, axis, index, updates, "sum", True)
                memory = np.full(plan.workspace_size() + 64, 0xA5, np.uint8)
                plan.run(plans.ScatterAddArgs(updates=updates, index=index, out=out), memory[:-64])
                np.testing.assert_array_equal(out, expected)
                assert (memory[-64:] == 0xA5).all()
