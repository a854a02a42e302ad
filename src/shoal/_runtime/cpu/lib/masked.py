"""Masked loads and stores of the first `count` lanes of a vector, as LLVM instructions.

Some processors do this in one instruction. On the others LLVM would take a step per lane, so the
vector is instead split into a piece for each set bit of `count`, which is less than its length.
"""

from typing import Any

from llvmlite import ir

from shoal._runtime.cpu.lib.instructions import INT, broadcast, call_llvm, mangle, shuffle
from shoal._runtime.native.linker import has_feature


def load_part(builder: Any, start: Any, count: Any, vector: Any, size: int) -> Any:
    """Load `count` elements of `size` bytes into a `vector`, and fill the other lanes with 0."""
    if _has_masks(vector, size, stores=False):
        address = builder.bitcast(start, vector.as_pointer())
        operands = address, INT(size), _mask(builder, count, vector), vector(None)
        return call_llvm(builder, f"llvm.masked.load.{mangle(vector)}.p0", vector, *operands)
    count, tail = _not_negative(builder, count), ir.VectorType(vector.element, 1)(None)
    while (lanes := tail.type.count) < vector.count:
        without, before = shuffle(builder, tail, tail.type(None), range(2 * lanes)), builder.block
        with builder.if_then(_has_piece(builder, count, lanes)):
            piece = builder.load(_piece_at(builder, start, count, tail.type), align=size)
            joined, inside = shuffle(builder, piece, tail, range(2 * lanes)), builder.block
        tail = builder.phi(without.type)
        tail.add_incoming(without, before)
        tail.add_incoming(joined, inside)
    return tail


def store_part(builder: Any, start: Any, count: Any, value: Any, size: int) -> None:
    """Write `count` elements of `size` bytes."""
    if _has_masks(value.type, size, stores=True):
        address = builder.bitcast(start, value.type.as_pointer())
        operands = value, address, INT(size), _mask(builder, count, value.type)
        call_llvm(builder, f"llvm.masked.store.{mangle(value.type)}.p0", ir.VoidType(), *operands)
        return
    count = _not_negative(builder, count)
    while lanes := value.type.count // 2:
        low, high = (shuffle(builder, value, value, range(at, at + lanes)) for at in (0, lanes))
        before = builder.block
        with builder.if_then(_has_piece(builder, count, lanes)):
            builder.store(low, _piece_at(builder, start, count, low.type), align=size)
            inside = builder.block
        value = builder.phi(low.type)
        value.add_incoming(low, before)
        value.add_incoming(high, inside)


def _has_masks(vector: Any, size: int, stores: bool) -> bool:
    """AVX2 has no masks for 8 and 16 bits, and masked stores are slow on AMD (known by SSE4a)."""
    if has_feature("avx512bw") or vector.count & vector.count - 1:
        return True
    return size >= 4 and has_feature("avx2") and not (stores and has_feature("sse4a"))


def _not_negative(builder: Any, count: Any) -> Any:
    return builder.select(builder.icmp_signed("<", count, count.type(0)), count.type(0), count)


def _has_piece(builder: Any, count: Any, lanes: int) -> Any:
    return builder.icmp_unsigned("!=", builder.and_(count, count.type(lanes)), count.type(0))


def _piece_at(builder: Any, start: Any, count: Any, piece: Any) -> Any:
    """Return the address of a piece, which follows all the longer ones."""
    offset = builder.and_(count, count.type(-2 * piece.count))
    return builder.bitcast(builder.gep(start, [offset]), piece.as_pointer())


def _mask(builder: Any, count: Any, vector: Any) -> Any:
    limit = broadcast(builder, builder.trunc(count, INT), vector.count)
    return builder.icmp_signed("<", limit.type(list(range(vector.count))), limit)
