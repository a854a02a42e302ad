"""What shoal loads, seen from a fresh interpreter."""

import pytest

from tests.support.processes import FRAMEWORKS, packages_after, python


def test_import_loads_no_framework_compiler_or_driver():
    assert not packages_after("import shoal") & {*FRAMEWORKS, "numba", "llvmlite", "cuda"}


@pytest.mark.backends("cpu")
def test_numpy_call_loads_no_framework_or_driver():
    code = "import shoal; assert shoal.segment_sum([1.0, 2.0], [0, 0]).tolist() == [3]"
    assert not packages_after(code) & {*FRAMEWORKS, "cuda"}


@pytest.mark.parametrize("code", ["import shoal; plans = shoal.plans", "from shoal import *"])
def test_plans_need_no_import_of_their_own(code):
    assert "shoal" in packages_after(f"{code}; plans.SortPlan")


def test_import_defines_every_primitive():
    """PyTorch's operators are registered once, for the primitives that exist by then."""
    code = """
        import pathlib, sys, shoal
        families = [x.parent.name for x in pathlib.Path(shoal.__file__).parent.glob("_ops/*/op.py")]
        print(len(families) > 1, *(x for x in families if f"shoal._ops.{x}.op" not in sys.modules))
    """
    assert python(code) == "True"
