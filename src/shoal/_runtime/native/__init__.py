"""Native functions: those that must run without the interpreter, written in a part of Python.

Every value is an int64, a *word*, and `pointer[i]` is the word at the address `pointer + 8 * i`.
A function may use assignments, `if`, `while`, `for` over a `range`, integer operators, and the
integers, native functions and `Instruction`s of its module. `C.name(...)` calls the C library or
CPython, and a function that is not called stands for its address.

`translator.py` compiles them. Numba would add seconds to a first call on a GPU.
"""

import ctypes
import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from shoal._core.primitive import named

Word: TypeAlias = Any

C: Any = object()


@dataclass(frozen=True, eq=False)
class Native:
    """Marks a native function."""

    function: Callable[..., Any]

    def __call__(self, *words: Word) -> Word:
        """From Python, which releases the GIL."""
        return _prototype(len(words))(self.address)(*words)

    @functools.cached_property
    def address(self) -> int:
        address: int = named(f"{__package__}.linker.address_of")(self)
        return address


def c_function(name: str) -> int:
    """The address of a function of CPython or of the C library."""
    library = ctypes.pythonapi if name.startswith("Py") else LIBC
    return ctypes.c_int64.from_buffer(library[name]).value


LIBC = ctypes.PyDLL("ucrtbase" if sys.platform == "win32" else None)


@functools.cache
def _prototype(arguments: int) -> Any:
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + arguments))


def symbol_of(native: Native) -> str:
    return f"{native.function.__module__}.{native.function.__name__}"
