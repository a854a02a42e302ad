"""Native functions: code in a subset of Python that is compiled to run without the interpreter.

Every value is an int64, called a *word*, and `pointer[i]` is the word at address `pointer + 8 * i`.
A function may use assignments, `if`, `while`, `for` over a `range`, integer operators, and its
module's integers, native functions and `Instruction`s. `C.name(...)` calls the C library or
CPython. The name of a native function, if it is not called, stands for its address.

They are translated to LLVM IR without Numba, whose import would slow a first call on a GPU.
"""

import ctypes
import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from shoal._core.interrupts import defer_interrupts

Word: TypeAlias = Any

C: Any = object()
LIBC = ctypes.PyDLL("ucrtbase" if sys.platform == "win32" else None)


@dataclass(frozen=True, eq=False)
class Native:
    """A decorator that marks a native function."""

    function: Callable[..., Any]

    def __call__(self, *words: Word) -> Word:
        """Call the function from Python, with the GIL released."""
        return _prototype(len(words))(self.address)(*words)

    @functools.cached_property
    @defer_interrupts()
    def address(self) -> int:
        """The address of the machine code. A module's native functions are loaded together."""
        from shoal._runtime.native.linker import LOCK, load_functions

        functions = functions_of(sys.modules[self.function.__module__])
        with LOCK:
            return load_functions(*functions)[self.function]


def functions_of(module: Any) -> list[Callable[..., Any]]:
    """Return the native functions that a module defines."""
    found = [x.function for x in vars(module).values() if isinstance(x, Native)]
    return [function for function in found if function.__module__ == module.__name__]


def c_function(name: str) -> int:
    """Return the address of a function of CPython or of the C library."""
    library = ctypes.pythonapi if name.startswith("Py") else LIBC
    return ctypes.c_int64.from_buffer(library[name]).value


@functools.cache
def _prototype(arguments: int) -> Any:
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + arguments))
