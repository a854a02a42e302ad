"""The CPU device, and the queue that appends CPU kernels to a program."""

import contextlib
import copy
import platform
from collections.abc import Callable, Iterator, Sequence
from typing import Self

from shoal._core.algorithm import DeviceProps
from shoal._core.options import current_options
from shoal._runtime.cpu import openmp, threads
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.native import Native, Word, c_function
from shoal._runtime.native.instructions import MAX_ARGUMENTS
from shoal._runtime.program import Program
from shoal._runtime.symbols import sym_max, sym_min

# The least memory traffic for a thread that may have to be woken, and for one of an OpenMP team,
# which is usually awake. Lower values use more threads.
BYTES_PER_THREAD = 1 << 18
BYTES_PER_TEAM_THREAD = 96 << 10
# A job that has work for fewer threads runs on one, because sharing it costs more than it saves.
MIN_SHARES = 4


class Queue:
    """Appends an algorithm's kernels to a program.

    A kernel's results are known only at run time, so an algorithm branches on them through the
    program's `when`, `loop` and `fail_if`.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self._threads: Word = None  # within a fork, each thread's share of the option
        self._team: Word = 1  # the size of the OpenMP team that the kernels may use

    def borrow_team(self, team_size: Callable[[], int]) -> None:
        """Run kernels on the caller's OpenMP team, unless it has more threads than are allowed."""
        openmp.load_runtime()
        size = self.program.python_word(team_size)
        self._team = sym_max(size * (size <= self._available_threads), 1)

    def address(self, kernel: Kernel | Native) -> Word:
        """Return the kernel's address. The first run that gets here compiles or loads it."""
        if isinstance(kernel, Native):
            return kernel.address
        program, slot = self.program, kernel.address_slot
        program.loaders.append(kernel.load)
        with program.when(program.load(slot) == 0):
            program.python_word(kernel.load)
        return program.load(slot)

    def call(self, kernel: Kernel | Native, *args: Word) -> Word:
        """Run a kernel on the calling thread, and return its result."""
        return self.program.call(self.address(kernel), *args)

    def parallel(self, kernel: Kernel | Native, size: Word, traffic: Word, *args: Word) -> Word:
        """Call `kernel(first, last, *args)` on ranges that partition [0, `size`).

        `traffic` estimates the bytes that the whole job moves. The ranges depend on the number of
        threads, so a deterministic kernel must produce the same result for any partition. Return
        the smallest positive result of the calls, or 0.
        """
        assert len(args) + 2 <= MAX_ARGUMENTS
        return self._in_parts(self.address(kernel), size, *self._parts(size, traffic), args)

    @contextlib.contextmanager
    def fork(self, size: Word, traffic: Word, most: Word) -> Iterator[tuple[Self, Word, Word]]:
        """Run the block as `parallel` runs a kernel, on no more than `most` ranges.

        Yield the block's queue, whose kernels may use the threads that are left, and its range.
        """
        (woken, parts), own = self._parts(most, traffic), copy.copy(self)
        own._threads = self._available_threads // parts
        own._team = sym_max(1 // parts * self._team, 1)  # it is busy, unless there is one range
        with self.program.fork(
            lambda run, *args: self._in_parts(run, size, woken, parts, args)
        ) as ends:
            yield own, *ends

    def count_parts(self, size: Word, traffic: Word) -> Word:
        """Return the number of ranges that `parallel` would make. It may differ from run to run."""
        return self._parts(size, traffic)[1]

    @property
    def _available_threads(self) -> Word:
        return current_options().threads if self._threads is None else self._threads

    def _parts(self, most: Word, traffic: Word) -> tuple[Word, Word]:
        """Return the number of threads that are worth waking, and the number of ranges."""
        woken = sym_min(
            sym_min(most, _count_shares(traffic, BYTES_PER_THREAD)), self._available_threads
        )
        in_team = sym_min(sym_min(most, _count_shares(traffic, BYTES_PER_TEAM_THREAD)), self._team)
        return woken, sym_max(sym_max(woken, 1), in_team)

    def _in_parts(
        self, function: Word, size: Word, woken: Word, parts: Word, args: Sequence[Word]
    ) -> Word:
        helpers = threads.POOL, threads.WORKERS, openmp.RUNTIME, self._team, woken
        job = function, size, parts, self.program.words(args), len(args)
        return self.program.call(threads.parallel.address, *helpers, *job)

    def clear(self, address: Word, size: Word, byte: int = 0) -> None:
        """Set `size` bytes to `byte`."""
        self.parallel(threads.fill_bytes, size, size, address, byte)

    def fill(self, address: Word, count: Word, size: int, bits: Word) -> None:
        """Set `count` elements of `size` bytes to the low bytes of `bits`."""
        element = self.program.words([bits])
        self.parallel(threads.fill_elements, count, count * size, address, size, element)

    def fold(
        self, combine: Callable[[Word, Word], Word], address: Word, count: Word, stride: int = 1
    ) -> Word:
        """Reduce `count` words that are `stride` words apart. `count` is small, and at least 1."""
        program = self.program
        total = program.words([program.load(address)])
        with program.loop(count - 1) as at:
            word = program.load(address + (at + 1) * (8 * stride))
            program.store(total, combine(program.load(total), word))
        return program.load(total)

    def copy(self, target: Word, source: Word, size: Word) -> None:
        """Copy `size` bytes."""
        self.parallel(threads.copy_bytes, size, size, target, source)

    def allocate(self, size: Word) -> Word:
        """Return the address of `size` bytes that are freed when the program ends."""
        address = self.program.call(c_function("malloc"), size + 1)
        with self.program.finally_():
            self.program.call(c_function("free"), address)
        self.program.fail_if(address == 0, MemoryError)
        return address


def _count_shares(traffic: int, share: int) -> int:
    """Return the number of threads that a job has `share` bytes for, or 0 if they are too few."""
    shares = traffic // share
    return shares * sym_min(shares // MIN_SHARES, 1)


class Cpu:
    props = DeviceProps("cpu", platform.machine())

    def queue(self, program: Program, stream: Word) -> Queue:
        return Queue(program)
