"""Compare every plan with its reference, and check how it describes itself."""

import dataclasses
import pickle
import re
from itertools import product
from typing import get_args

import numpy as np
import pytest

import shoal
from shoal.plans import PlanPreference
from tests.cases import plan_samples, rows
from tests.support.checks import is_float, refused
from tests.support.planning import Rig


class DLPack:
    """An array of a library that shoal does not know."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OldDLPack(DLPack):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__(stream=stream)


class CudaInterface:
    def __init__(self, array):
        self.__cuda_array_interface__ = array.__cuda_array_interface__


def test_the_table_has_every_plan():
    public = {name for name in vars(shoal.plans) if name.endswith("Plan")}
    assert public == {f"{sample.name}Plan" for sample in rows("PLAN_SAMPLES", "typical")}


def test_the_rows_of_a_plan_name_the_descriptor_and_args_of_its_template():
    """Otherwise a type checker would reject the plan's own descriptor or args."""
    for stem in [name.removesuffix("Plan") for name in vars(shoal.plans) if name.endswith("Plan")]:
        plan, *parts = (getattr(shoal.plans, stem + x) for x in ("Plan", "Descriptor", "Args"))
        bases = [base for each in plan.__mro__ for base in vars(each).get("__orig_bases__", ())]
        declared = {each for base in bases for each in get_args(base) if isinstance(each, type)}
        assert declared == {part.__base__ for part in parts}, stem


def test_users_can_add_fields_to_a_descriptor_and_to_args():
    @dataclasses.dataclass(frozen=True)
    class Descriptor(shoal.plans.GatherDescriptor):
        label: str = ""

    @dataclasses.dataclass(frozen=True)
    class Args(shoal.plans.GatherArgs):
        label: str = ""

    plan = shoal.plans.GatherPlan.select(Descriptor((2,), 0, 2, label="swap"))
    src, out = np.float32([5, 7]), np.zeros(2, "float32")
    plan.run(Args(src=src, index=np.int64([1, 0]), out=out, label="swap"))
    assert out.tolist() == [7, 5]


def test_plans_that_share_a_template_refuse_each_others_classes():
    plans, sizes = shoal.plans, (3, 1, 2)
    assert plans.SegmentSumDescriptor(*sizes) != plans.SegmentMeanDescriptor(*sizes)
    with refused(shoal.UnsupportedError, "SegmentSumPlan.select", "SegmentMeanDescriptor"):
        plans.SegmentSumPlan.select(plans.SegmentMeanDescriptor(*sizes))
    plan = plans.SegmentSumPlan.select(plans.SegmentSumDescriptor(*sizes))
    with refused(shoal.UnsupportedError, "SegmentSumPlan.run", "SegmentMeanArgs"):
        plan.run(plans.SegmentMeanArgs(input=None, segment_ids=None, output=None))
    assert b"shoal._" not in pickle.dumps(plan)


@pytest.mark.frameworks
@pytest.mark.parametrize("deterministic", [False, True])
@plan_samples()
def test_matches_the_reference_whatever_the_workspace_holds(backend, sample, deterministic):
    rig = Rig(backend, sample, preference=PlanPreference(deterministic=deterministic))
    rig.plan.can_implement(rig.args())
    rig.assert_untouched()
    for _ in range(2):
        rig.restore()
        rig.run()
        rig.assert_right()


@pytest.mark.frameworks
@pytest.mark.parametrize("deterministic", [False, True])
@plan_samples("strided")
def test_any_strides(backend, sample, deterministic):
    """Make all operands strided, and then each one alone."""
    layouts = ["strided", "transposed", *["reversed"] * (backend.framework != "torch")]
    rig = Rig(backend, sample, preference=PlanPreference(deterministic=deterministic))
    for layout, names in product(layouts, [rig.values, *([name] for name in rig.values)]):
        rig.lay_out(layout, names)
        rig.run()
        rig.assert_right()


@plan_samples("refusals")
def test_operands_need_only_be_aligned_to_an_element(backend, sample):
    rig = Rig(backend, sample, layout="offset")
    rig.run()
    rig.assert_right()


@plan_samples("refusals")
def test_flat_operands(backend, sample):
    rig = Rig(backend, sample)
    flat = {name: buffer.array.reshape(-1) for name, buffer in rig.buffers.items()}
    rig.plan.run(rig.args(**flat), rig.workspace.array if rig.plan.workspace_size() else None)
    rig.assert_right()


def check_foreign(backend, sample, wrap):
    rig = Rig(backend, sample)
    if takes_strides := "strided" in sample.tags:
        rig.lay_out("strided", rig.values)
    for name, values in rig.values.items():
        if values.size > 1 and not takes_strides:
            strided = backend.array(np.repeat(values, 2, axis=-1))[..., ::2]
            rig.assert_refused(shoal.InvalidProblemError, name, "strided", **{name: wrap(strided)})
    wrapped = {name: wrap(buffer.array) for name, buffer in rig.buffers.items()}
    rig.plan.run(rig.args(**wrapped), wrap(rig.workspace.array))
    rig.assert_right()


@pytest.mark.frameworks
@pytest.mark.parametrize("wrap", [DLPack, OldDLPack])
@plan_samples("refusals")
def test_dlpack_operands(backend, sample, wrap):
    check_foreign(backend, sample, wrap)


@pytest.mark.frameworks
@pytest.mark.backends("cuda")
@plan_samples("refusals")
def test_cuda_array_interface_operands(backend, sample):
    check_foreign(backend, sample, CudaInterface)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="it cannot export one")
@pytest.mark.frameworks("numpy")
@plan_samples("refusals")
def test_read_only_dlpack_output_is_refused(backend, sample):
    rig = Rig(backend, sample)
    for name in rig.problem.outputs:
        array = rig.buffers[name].array.view()
        array.flags.writeable = False
        rig.assert_refused(shoal.InvalidProblemError, name, "read-only", **{name: DLPack(array)})


@pytest.mark.backends("cpu", "cuda")
def test_a_plan_that_has_run_can_be_pickled_with_its_guarantee(backend):
    typical = rows("PLAN_SAMPLES", "typical")
    sample = next(sample for sample in typical if sample.name == "UnsortedSegmentSum")
    with shoal.options(deterministic=True):
        rig = Rig(backend, sample)
    rig.run()
    rig.restore()
    first, rig.plan = rig.plan, pickle.loads(pickle.dumps(rig.plan))
    assert (rig.plan.sku(), rig.plan.workspace_size()) == (first.sku(), first.workspace_size())
    rig.run()
    rig.assert_right()


@plan_samples("typical")
class TestSelection:
    def test_sku(self, backend, sample):
        plan = Rig(backend, sample).plan
        sku, guarantee = plan.sku(), plan.precision_guarantee()
        assert (sku.category, sku.op, sku.element) == (sample.category, sample.op, sample.dtype)
        assert (sku.aux_element, sku.backend) == ("int32", "cuda" if backend.is_gpu else "cpu")
        assert bool(re.fullmatch(r"sm_\d+", sku.arch)) == backend.is_gpu
        assert sku.algorithm
        assert sku.precision_guarantee == guarantee
        assert guarantee.math_precision == sample.dtype
        if sample.dtype in ("float16", "bfloat16") and not sample.keeps_bits:
            assert guarantee.accumulator in ("float32", "float64")

    @pytest.mark.parametrize("deterministic", [False, True])
    def test_guarantee_holds(self, backend, sample, deterministic):
        rng, problem = np.random.default_rng(0), sample.problem()
        for values in problem.inputs.values():
            if is_float(values.dtype):
                values[...] = rng.normal(1, 0.01, values.shape)
        rig = Rig(backend, sample, problem, PlanPreference(deterministic=deterministic))
        seen, guarantee = set(), rig.plan.precision_guarantee()
        for threads in (1, 2, 5):
            rig.restore()
            with shoal.options(threads=threads):
                rig.run()
            seen.add(b"".join(output.tobytes() for output in rig.outputs().values()))
        assert guarantee.deterministic or not deterministic
        assert guarantee.bit_stable_on_same_hardware or not guarantee.deterministic
        assert len(seen) == 1 or not guarantee.bit_stable_on_same_hardware

    def test_options_ask_for_determinism_unless_the_preference_speaks(self, backend, sample):
        fastest = Rig(backend, sample).plan.sku()
        with shoal.options(deterministic=True):
            assert Rig(backend, sample).plan.precision_guarantee().deterministic
            preference = PlanPreference(deterministic=False)
            assert Rig(backend, sample, preference=preference).plan.sku() == fastest

    def test_workspace_limit_is_met_or_refused(self, backend, sample):
        rig = Rig(backend, sample)
        while size := rig.plan.workspace_size():
            exact = Rig(backend, sample, preference=PlanPreference(size))
            assert exact.plan.sku() == rig.plan.sku()
            try:
                rig = Rig(backend, sample, preference=PlanPreference(size - 1))
            except shoal.WorkspaceTooSmallError as error:
                sizes = error.needed, error.got
                break
            assert rig.plan.workspace_size() < size
        assert not size or sizes == (size, size - 1)
        rig.run()
        rig.assert_right()


@plan_samples("refusals")
def test_select_refuses(sample):
    sizes, plan, describe = sample.problem().sizes, sample.part("Plan"), sample.part("Descriptor")
    descriptor, select = describe(**sizes), f"{plan.__name__}.select"
    with pytest.raises(dataclasses.FrozenInstanceError):
        descriptor.element = "float64"
    axes = {"scatter_dim", "gather_dim"} & set(sizes)
    for field, axis in product(axes, (-9, 8)):
        with refused(shoal.InvalidProblemError, describe.__name__, field, str(axis)):
            describe(**sizes | {field: axis})
    for field in {field for field, size in sizes.items() if type(size) is int} - axes:
        with refused(shoal.InvalidProblemError, describe.__name__, field, "-1"):
            describe(**sizes | {field: -1})
    with refused(shoal.UnsupportedError, describe.__name__, "element", "complex64"):
        describe(**sizes, element="complex64")
    with refused(shoal.UnsupportedError, select, "descriptor", describe.__name__):
        plan.select(sizes)
    with refused(shoal.UnsupportedError, select, "preference", "PlanPreference"):
        plan.select(descriptor, "cuda:0")
    with refused(shoal.InvalidProblemError, select, "device", "tpu"):
        plan.select(descriptor, device="tpu")
    with refused(shoal.InvalidProblemError, select, "max_workspace_bytes", "-1"):
        plan.select(descriptor, PlanPreference(max_workspace_bytes=-1))
    with refused(shoal.UnsupportedError, select, "deterministic", "yes"):
        plan.select(descriptor, PlanPreference(deterministic="yes"))
    if sample.name.endswith("Backward"):
        with refused(shoal.UnsupportedError, select, "element", "int32"):
            plan.select(describe(**sizes, element="int32"))
