"""The GPU's scatters and gathers on every path, and the kernels that their plans preload."""

from types import SimpleNamespace

import numpy as np
import pytest

import shoal
from shoal._core.algorithm import choose_algorithm
from shoal._core.arrays import contiguous_strides, noncontiguous_strides
from shoal._core.dtypes import INT64
from shoal._ops.scatter.cuda import tuning
from shoal._ops.scatter.op import GATHER, SCATTER, Gather, Scatter
from shoal._ops.segment.cuda import tuning as segment_tuning
from shoal._plans.plan import _strided_schedule
from shoal._runtime.devices import DEVICES
from tests.cases.scatter import inputs
from tests.cases.scatter.inputs import Shapes
from tests.cases.scatter.reference import BY_OP
from tests.support.checks import assert_matches
from tests.support.launches import Unlaunched, h100, spec

on_gpus = pytest.mark.backends("emulator", "cuda")


def check(backend, op, shapes, *spread_and_type, **options):
    arguments = inputs.arguments(np.random.default_rng(0), op, shapes, *spread_and_type) | options
    given = backend.arrays(arguments)
    assert_matches(backend, BY_OP[op](**given), BY_OP[op], arguments)


@on_gpus
@pytest.mark.parametrize("op", ["add", "mean", "max"])
@pytest.mark.parametrize("spread", ["skew", "wild"])
@pytest.mark.parametrize(
    "shapes",
    [
        Shapes((2, 70_000), 1, (2, 20_001)),
        Shapes((9000, 3), 0, (5001, 3)),
        Shapes((9000, 130), 0, (300, 130)),
        Shapes((20_000, 12), 0, (5001, 12), (1,)),
    ],
    ids=["along", "across", "wide", "rows"],
)
def test_hot_elements_of_a_large_target(backend, op, spread, shapes, retune):
    retune(segment_tuning, MIN_SAMPLED_ROWS=64)
    check(backend, op, shapes, spread)


@on_gpus
@pytest.mark.parametrize("op", ["add", "gather"])
@pytest.mark.parametrize("length", [1, 2, 3, 32, 33, 2048, 2049, 8193])
@pytest.mark.parametrize("axis", [0, 1])
def test_lengths_around_each_block_shape(backend, op, length, axis):
    slices = 5 if length > 33 else 600
    target, index = [slices, slices], [slices, slices]
    target[axis], index[axis] = 5, length
    check(backend, op, Shapes(tuple(target), axis, tuple(index)))


@on_gpus
@pytest.mark.parametrize("dtype", ["float16", "int8", "float32"])
@pytest.mark.parametrize("op", ["add", "min"])
@pytest.mark.parametrize("dim_size", [80, 81])
@pytest.mark.parametrize("axis", [0, 1])
def test_with_and_without_block_scatter(backend, op, dtype, dim_size, axis):
    target, index = [70, 70], [70, 70]
    target[axis], index[axis] = dim_size, 80 // tuning.BLOCK_ELEMENTS_PER_UPDATE
    check(backend, op, Shapes(tuple(target), axis, tuple(index)), "skew", dtype)


@on_gpus
@pytest.mark.parametrize("op", ["add", "mean", "max"])
def test_many_small_slices_in_small_blocks(backend, op, retune):
    retune(tuning, MANY_SLICES=8)
    check(backend, op, Shapes((9, 300), 1, (9, 2100)), "skew")


@on_gpus
@pytest.mark.parametrize("op", ["max", "min"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("limit", [0, 8])
def test_extrema_of_every_sign_and_nan(backend, op, dtype, limit, retune):
    retune(tuning, BLOCK_ELEMENTS_PER_UPDATE=limit)
    values = np.array([-np.nan, -np.inf, -2, -1, -0.0, 0, 1, 2, np.inf, np.nan], dtype)
    input, *updates = (each.ravel() for each in np.meshgrid(values, values, values))
    index = np.tile(np.arange(len(input)), 2)
    arguments = {"input": input, "axis": 0, "index": index, "updates": np.concatenate(updates)}
    arguments["reduce"] = op
    assert_matches(backend, BY_OP[op](**backend.arrays(arguments)), BY_OP[op], arguments)


@on_gpus
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_block_scatter_keeps_the_sign_of_each_zero(backend, dtype):
    target, updates = backend.array([-0.0] * 4, dtype), backend.array([0, 1, -1, -0.0], dtype)
    result = shoal.scatter_add(target, 0, backend.array([0, 1, 1, 2]), updates)
    assert np.signbit(backend.numpy(result)).tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("op", "dtype", "target", "updates", "broadcast", "name"),
    [
        ("sum", "float32", (1024, 8192), (8192, 8192), False, "owned_lines"),
        ("mean", "float32", (1024, 8192), (8192, 8192), False, "owned_lines"),
        ("sum", "float32", (1024, 64), (2**20, 64), False, "shared_atomics"),
        ("mean", "float32", (2**15, 64), (2**19, 64), True, "radix_sort"),
        ("sum", "float64", (2**26,), (1000,), False, "atomics"),
        ("sum", "float32", (2**26,), (1000,), False, "radix_sort"),
        ("prod", "float32", (2**20,), (2**20,), False, "radix_sort"),
        ("sum", "float32", (2**18, 64), (2**22, 64), True, "radix_sort"),
        ("sum", "float32", (2**22, 64), (2**22, 64), True, "radix_sort"),
        ("sum", "float64", (2**22, 64), (2**22, 64), True, "atomics"),
    ],
)
def test_choice(op, dtype, target, updates, broadcast, name):
    index = spec("int64", *updates)._replace(strides=(1, 0) if broadcast else None)
    specs = spec(dtype, *target), index, spec(dtype, *updates)
    chosen = choose_algorithm(SCATTER.candidates(h100(), Scatter(-len(target), op), specs), False)
    assert chosen.name.startswith(name)
    assert chosen.workspace_bytes < 32 * (updates[0] if broadcast else np.prod(updates)) + 2**20


@pytest.mark.parametrize(
    ("rows", "columns", "name"),
    [
        (3000, 13, "gather_flat"),
        (1032, 37, "gather_flat"),
        (1032, 100, "gather_cells"),
        (3000, 37, "gather_flat"),
        (3000, 64, "gather_cells"),
    ],
)
def test_choice_of_a_gather(rows, columns, name):
    specs = spec("float32", rows, columns), spec("int64", 2**20, columns)
    assert choose_algorithm(GATHER.candidates(h100(), Gather(-2), specs), False).name == name


def random_strides(rng, shape, shared):
    """Return strides in any order, maybe with gaps or reversed. Axes in `shared` have stride 0."""
    order = rng.permutation(len(shape)) if rng.random() < 0.5 else np.arange(len(shape))
    steps = np.array(contiguous_strides([shape[axis] + rng.choice([0, 0, 1]) for axis in order]))
    steps = steps[np.argsort(order)] * rng.choice([1, 1, 1, 2, -1])
    return noncontiguous_strides(
        shape, [0 if axis in shared else int(s) for axis, s in enumerate(steps)]
    )


@pytest.mark.parametrize("name", ["ScatterAdd", "Gather"])
@pytest.mark.parametrize("seed", range(40))
def test_a_plan_has_loaded_the_kernels_of_any_strides(name, seed, monkeypatch):
    monkeypatch.setitem(DEVICES, "cpu", device := Unlaunched())
    rng = np.random.default_rng(seed)
    shape = [int(size) for size in rng.choice([1, 3, 8, 64], rng.integers(1, 4))]
    axis, dim_size = int(rng.integers(len(shape))), int(rng.choice([1, 100, 10**4, 10**6]))
    shape[axis] = int(rng.choice([1, 30, 10**4, 10**5]))
    element = str(rng.choice(["float32", "bfloat16", "int64"]))
    descriptor = getattr(shoal.plans, f"{name}Descriptor")(shape, axis, dim_size, element)
    preference = shoal.plans.PlanPreference(deterministic=bool(seed % 2))
    plan = getattr(shoal.plans, f"{name}Plan").select(descriptor, preference)
    loaded = set(device.kernels)
    others = [other for other in range(len(shape)) if other != axis]
    for _ in range(30):
        shared = {"index": others[rng.integers(3) :] if rng.random() < 0.7 else []}
        layout = [
            (operand, random_strides(rng, each.shape, shared.get(operand, [])))
            for operand, each in plan._input_specs(INT64).items()
        ]
        schedule = _strided_schedule(plan, INT64, tuple(pair for pair in layout if pair[1]))
        schedule.run(0, dict.fromkeys(schedule.specs, SimpleNamespace(address=0)))
        assert set(device.launched) <= loaded, layout


@pytest.mark.parametrize(
    ("shape", "axis", "element", "limit"),
    [((1000,), 0, "float16", 26_000), ((8, 1000, 200), 1, "int16", 51_000_000)],
)
def test_a_limit_holds_for_what_other_strides_choose(shape, axis, element, limit, monkeypatch):
    monkeypatch.setitem(DEVICES, "cpu", Unlaunched())
    descriptor = shoal.plans.ScatterAddDescriptor(shape, axis, 8000, element)
    plan = shoal.plans.ScatterAddPlan.select(descriptor, shoal.plans.PlanPreference(limit))
    layout = tuple(
        (operand, np.empty(each.shape, "int8").swapaxes(axis, -1).copy().swapaxes(axis, -1).strides)
        for operand, each in plan._input_specs(INT64).items()
    )
    assert _strided_schedule(plan, INT64, layout).workspace_bytes <= plan.workspace_size() <= limit
