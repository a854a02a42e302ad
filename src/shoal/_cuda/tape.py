"""The launches of an algorithm, noted once so that a run has only to write in its addresses.

An algorithm may add to an address, and do nothing else with it. So it is run on made-up ones that
lie far apart, and each that it passes on tells its operand and its offset.
"""

from array import array
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shoal._core.algorithm import Algorithm
from shoal._cuda.queue import Launch

_APART = 2**64


class Clear(NamedTuple):
    byte: int
    size: int


class Tape:
    """A `Queue`. Each of its `commands` comes with the position of a word.

    That word is the address to clear, or that of the kernel's `Args`.
    """

    def __init__(self, algorithm: Algorithm, operands: int) -> None:
        self.commands: list[tuple[Launch | Clear, int]] = []
        self._words = array("q")
        self._gaps: list[tuple[int, int, int]] = []
        # The words' own address comes first, and then those of the workspace and the operands.
        algorithm.run(self, *range(2 * _APART, (operands + 3) * _APART, _APART))

    def launch(self, launch: Launch, workspace: int, operands: Mapping[str, int]) -> None:
        start, fields = len(self._words), launch.kernel.module.fields
        self._words += launch.words
        for name, offset in launch.parts.items():
            if name not in operands:
                self._put(start + fields[name], workspace + offset)
        for name, address in operands.items():
            self._put(start + fields[name], address)
        self._command(launch, _APART + 8 * start)

    def clear(self, address: int, size: int, byte: int = 0) -> None:
        self._command(Clear(byte, size), address)

    def filled(self, addresses: Sequence[int]) -> tuple["array[int]", int]:
        """Fresh words for a run on the workspace and the operands, and their own address."""
        words = self._words[:]
        bases = words.buffer_info()[0], *addresses
        for position, source, offset in self._gaps:
            words[position] = bases[source] + offset
        return words, bases[0]

    def _command(self, command: Launch | Clear, address: int) -> None:
        self.commands.append((command, position := len(self._words)))
        self._words.append(0)
        self._put(position, address)

    def _put(self, position: int, value: int) -> None:
        if base := (value + _APART // 2) // _APART:
            self._gaps.append((position, base - 1, value - base * _APART))
        else:
            self._words[position] = value
