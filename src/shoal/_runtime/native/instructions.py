"""Inline LLVM IR for the operations that native functions cannot write in Python."""

from dataclasses import dataclass
from typing import Any

# No kernel takes more arguments than this. A function that takes fewer ignores the rest.
MAX_ARGUMENTS = 40
_POINTER = "{r}p = inttoptr i64 {0} to ptr; "  # casts the first word to the pointer `{r}p`


@dataclass(frozen=True, eq=False)
class Instruction:
    """Lines of LLVM IR, joined by "; ", that compute `{r}` from the words `{0}`, `{1}`, ..."""

    lines: str

    def __call__(self, *words: Any) -> Any:
        raise TypeError("only a native function can use an instruction")


def _narrow_load(bits: int) -> Instruction:
    load = f"{{r}}v = load i{bits}, ptr {{r}}p; {{r}} = zext i{bits} {{r}}v to i64"
    return Instruction(_POINTER + load)


def _overflows(operation: str) -> Instruction:
    return Instruction(
        "{r}a = sext i64 {0} to i128; {r}b = sext i64 {1} to i128; "
        f"{{r}}c = {operation} i128 {{r}}a, {{r}}b; "
        "{r}d = trunc i128 {r}c to i64; {r}e = sext i64 {r}d to i128; "
        "{r}f = icmp ne i128 {r}c, {r}e; {r} = zext i1 {r}f to i64"
    )


# `stack(n)` returns the address of n words, which last until the function returns.
stack = Instruction("{r}p = alloca i64, i64 {0}; {r} = ptrtoint ptr {r}p to i64")
# `static()` returns the address of eight permanent words that a module's functions share.
static = Instruction("{r} = ptrtoint ptr @static to i64")
load_byte, load_uint32 = _narrow_load(8), _narrow_load(32)
# Sign-extends the result of a C function that returns an `int`.
int32 = Instruction("{r}v = trunc i64 {0} to i32; {r} = sext i32 {r}v to i64")
sum_overflows, difference_overflows, product_overflows = map(_overflows, ("add", "sub", "mul"))
leading_zeros = Instruction("{r} = call i64 @llvm.ctlz.i64(i64 {0}, i1 false)")
# Atomic operations on the word at an address. They return its old value.
atomic_add = Instruction(_POINTER + "{r} = atomicrmw add ptr {r}p, i64 {1} seq_cst")
atomic_cas = Instruction(
    _POINTER + "{r}v = cmpxchg ptr {r}p, i64 {1}, i64 {2} seq_cst seq_cst; "
    "{r} = extractvalue {{i64, i1}} {r}v, 0"
)
# `call(function, words)` calls a C function with the `MAX_ARGUMENTS` words at an address.
call = Instruction(
    "{r}f = inttoptr i64 {0} to ptr; {r}p = inttoptr i64 {1} to ptr; "
    + "".join(
        f"{{r}}p{at} = getelementptr i64, ptr {{r}}p, i64 {at}; "
        f"{{r}}v{at} = load i64, ptr {{r}}p{at}; "
        for at in range(MAX_ARGUMENTS)
    )
    + f"{{r}} = call i64 {{r}}f({', '.join(f'i64 {{r}}v{at}' for at in range(MAX_ARGUMENTS))})"
)
