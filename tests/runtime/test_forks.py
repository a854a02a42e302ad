"""A part of a program that several threads run at once."""

import numpy as np
import pytest

import shoal
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.program import Program

pytestmark = pytest.mark.backends("cpu")


def run_fork(size, threads, step):
    """Call `step(program, index, the program's input)` for each index, with 7 as the input."""
    program = Program([None])
    with shoal.options(threads=threads):
        fork = Queue(program).fork(size, 1 << 40, size)
        with fork as (_, first, last), program.loop(last - first) as at:
            step(program, first + at, program.inputs[0])
    program.finish().run(7)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_each_index_runs_once_with_registers_of_its_own(threads):
    totals = np.zeros(100_000, np.int64)

    def step(program, index, given):
        address, own = totals.ctypes.data + 8 * index, program.words([index * given])
        program.store(address, program.load(address) + program.load(own))

    run_fork(len(totals), threads, step)
    assert np.array_equal(totals, 7 * np.arange(len(totals)))


@pytest.mark.parametrize("failing", [0, 9])
def test_an_error_reaches_the_caller_after_the_cleanup(failing):
    cleaned = np.zeros(10, np.int64)

    def step(program, index, given):
        with program.finally_():
            program.store(cleaned.ctypes.data + 8 * index, given)
        program.fail_if(index == failing, KeyError, index)

    with pytest.raises(KeyError, match=str(failing)):
        run_fork(10, 2, step)
    assert np.flatnonzero(cleaned).tolist() == [min(failing, 4), 9]


def test_fresh_registers_start_anew_in_each_iteration():
    found = np.zeros(4, np.int64)

    def step(program, index, given):
        with program.fresh_registers():
            program.store(total := program.words([1]), program.load(total) + given)
            program.store(found.ctypes.data + 8 * index, program.load(total))

    run_fork(len(found), 1, step)
    assert found.tolist() == [8] * 4
