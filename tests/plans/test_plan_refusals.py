"""A plan refuses each operand that it cannot use, and writes nothing when it does."""

from itertools import product

import numpy as np
import pytest

import shoal
from shoal.plans import PlanPreference
from tests.cases import plan_samples
from tests.support.checks import refused
from tests.support.memory import Guarded, poison
from tests.support.planning import Rig

pytestmark = [pytest.mark.frameworks(), plan_samples("refusals")]


@pytest.fixture
def rig(backend, sample):
    return Rig(backend, sample, preference=PlanPreference(deterministic=True))


def assert_operand_refused(rig, name, values, error, *words, layout=""):
    operand = Guarded(rig.backend, values, layout)
    caught = rig.assert_refused(error, name, *words, **{name: operand.array})
    assert operand.is_unchanged()
    return caught


def assert_run_refused(rig, error, *words, **options):
    with refused(error, f"{type(rig.plan).__name__}.run", *words) as caught:
        rig.plan.run(**{"args": rig.args(), "workspace": rig.workspace.array} | options)
    rig.assert_untouched()
    return caught.value


def test_wrong_shape(rig):
    for name, values in rig.values.items():
        for wrong in (values[None], np.concatenate([values, values])):
            words = str(wrong.shape), str(values.shape)
            assert_operand_refused(rig, name, wrong, shoal.InvalidProblemError, *words)


def test_short_buffer(rig):
    for name, values in rig.values.items():
        error = assert_operand_refused(rig, name, values[:-1], shoal.BufferTooSmallError)
        assert (error.needed, error.got) == (values.size, values[:-1].size)


def test_wrong_type(rig):
    for name, values in rig.values.items():
        wrong = np.zeros(values.shape, "int16")
        assert_operand_refused(rig, name, wrong, shoal.UnsupportedError, "int16")
        rig.assert_refused(shoal.UnsupportedError, name, "list", **{name: values.tolist()})


def test_misaligned(rig):
    for name, values in rig.values.items():
        assert_operand_refused(rig, name, values, shoal.MisalignedOperandError, layout="unaligned")


def test_not_contiguous(rig, sample):
    """A plan that takes strides refuses only an output that overlaps itself."""
    cases = product(rig.values, ["strided", "broadcast"])
    if "strided" in sample.tags:
        cases = product(rig.problem.outputs, ["broadcast"])
    for name, layout in cases:
        values = rig.values[name]
        if (values.size if layout == "strided" else values.shape[-1]) > 1:  # else no effect
            assert_operand_refused(rig, name, values, shoal.InvalidProblemError, layout=layout)


@pytest.mark.frameworks("numpy")
def test_byte_swapped_or_read_only(rig):
    for name, values in rig.values.items():
        for layout in ["byte-swapped"] + ["read-only"] * (name in rig.problem.outputs):
            error = shoal.InvalidProblemError
            assert_operand_refused(rig, name, values, error, layout, layout=layout)


@pytest.mark.backends("cuda")
def test_wrong_device(rig, sample):
    for name, values in rig.values.items():
        rig.assert_refused(shoal.InvalidProblemError, name, "cpu", "cuda:0", **{name: values})
    workspace = poison([rig.plan.workspace_size() + 1], "uint8")
    assert_run_refused(rig, shoal.InvalidProblemError, "workspace", "cpu", workspace=workspace)
    rig.plan = sample.part("Plan").select(sample.part("Descriptor")(**rig.problem.sizes))
    rig.assert_refused(shoal.InvalidProblemError, "cpu", "cuda:0")


def test_overlap(rig):
    for output in rig.problem.outputs:
        for name in rig.problem.inputs:
            size = rig.values[output].nbytes + rig.values[name].nbytes
            raw = rig.backend.array(poison([size], "uint8"))
            views = {
                which: rig.backend.view(raw, start, values.dtype, values.shape, values.strides)
                for which, start in [(output, 0), (name, 8 if rig.values[output].nbytes > 8 else 0)]
                for values in [rig.values[which]]
            }
            rig.assert_refused(shoal.InvalidProblemError, output, "overlaps", name, **views)
            assert (rig.backend.numpy(raw) == poison([size], "uint8")).all()


def test_unusable_workspace(rig):
    size, name = rig.plan.workspace_size(), next(iter(rig.problem.outputs))
    for workspace, got in [(None, 0), (rig.workspace.array[:-1], size - 1)] if size else []:
        error = assert_run_refused(rig, shoal.WorkspaceTooSmallError, workspace=workspace)
        assert (error.needed, error.got) == (size, got)
    floats = rig.backend.array(np.zeros(size + 1, "float32"))
    assert_run_refused(rig, shoal.UnsupportedError, "workspace", "uint8", workspace=floats)
    values = rig.values[name]
    raw = rig.backend.array(poison([size + values.nbytes], "uint8"))
    args = rig.args(**{name: rig.backend.view(raw, 0, values.dtype, values.shape, values.strides)})
    assert_run_refused(rig, shoal.InvalidProblemError, "overlaps", args=args, workspace=raw)


def test_wrong_args_or_stream(rig, sample):
    assert_run_refused(rig, shoal.UnsupportedError, "args", f"{sample.name}Args", args=rig.values)
    assert_run_refused(rig, shoal.ShoalError, "stream", "'main'", stream="main")
