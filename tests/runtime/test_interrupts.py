"""Ctrl-C during the imports or the compilation of a first call does not break the next call."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from shoal._core.interrupts import defer_interrupts
from tests.support.processes import python

# From here on every import is interrupted, in the middle of whatever else is being imported.
INTERRUPTING = """
    import signal, sys

    class Interrupting:
        def find_spec(self, name, path, target=None):
            if name not in seen:
                seen.add(name)
                signal.raise_signal(signal.SIGINT)

    def persistently(call):
        for interrupts in range(20):
            try:
                return call(), interrupts > 0
            except KeyboardInterrupt:
                pass

    seen = set()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.meta_path.insert(0, Interrupting())
"""


@pytest.mark.backends("cpu")
def test_a_cold_call_and_a_plan(tmp_path):
    calls = """
        print(*persistently(lambda: shoal.unsorted_segment_sum([1.0, 2, 4], [1, 0, 1]).tolist()))
        print(*persistently(lambda: shoal.plans.SortPlan.__name__), "numba" in sys.modules)
    """
    output = python("import shoal", INTERRUPTING, calls, SHOAL_CACHE_DIR=tmp_path)
    assert output.splitlines() == ["[2.0, 5.0] True", "SortPlan True True"]


@pytest.mark.backends("cuda")
def test_a_cold_plan_for_a_gpu(tmp_path):
    select = """
        descriptor = shoal.plans.SortDescriptor(batch=2, row_len=9, descending=False)
        print(*persistently(lambda: shoal.plans.SortPlan.select(descriptor, None, "cuda").sku().op))
    """
    output = python("import shoal.plans", INTERRUPTING, select, SHOAL_CACHE_DIR=tmp_path)
    assert output == "sort True"


@pytest.mark.backends("cpu")
def test_the_programs_own_handler_runs_once_and_afterwards(request):
    events = []

    def handler(*_):
        events.append("handled")

    @defer_interrupts()
    def work():
        with defer_interrupts():
            signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        events.append("done")

    earlier = signal.signal(signal.SIGINT, handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    work()
    assert (events, signal.getsignal(signal.SIGINT)) == (["done", "handled"], handler)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(defer_interrupts()(sum), [1, 2]).result() == 3
