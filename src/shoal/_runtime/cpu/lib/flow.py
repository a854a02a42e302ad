"""The variables of a kernel, where several paths of control join.

Each assignment may give a variable another type. Where paths join, it takes the common type of its
values, but only if it is read afterwards. The top of a loop is a join whose later edges are still
unknown when the body reads a variable. If one brings a wider type, the translation starts again.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from llvmlite import ir

from shoal._runtime.cpu.lib.values import Value, code_of, type_of, value_of
from shoal._runtime.cpu.numba_internals import CONTEXT, common_type


class Edge(NamedTuple):
    """A path that ends in `block`, which has yet to jump anywhere."""

    block: Any
    variables: dict[str, Value]


class Flow:
    """The position in an LLVM function at which code is emitted, and the variables there.

    `widened` has the types that earlier translations found, by the number of the join and the name.
    """

    def __init__(self, function: Any, widened: dict[tuple[int, str], Any]) -> None:
        self.widened, self.variables = widened, dict[str, Value]()
        self._entry = ir.IRBuilder(function.append_basic_block())
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._entry.branch(self.builder.block)
        self.is_reached, self.joins = True, 0

    def allocate(self, kind: Any) -> Any:
        """Return a stack slot for a value of this type."""
        self._entry.position_at_start(self._entry.block)
        return self._entry.alloca(CONTEXT.get_value_type(kind))

    def read(self, name: str) -> Value:
        value = self.variables[name]
        if isinstance(value, _Merged):
            value = value.resolve()
            self.builder.position_at_end(self.builder.block)  # this block may have grown
        return value

    def leave(self) -> list[Edge]:
        """End the current path, and return its edge, unless it has already ended."""
        was_reached, self.is_reached = self.is_reached, False
        return [Edge(self.builder.block, self.variables)] if was_reached else []

    def split(self, condition: Any) -> tuple[list[Edge], list[Edge]]:
        """End the current path in a branch, and return its true and false edges."""
        yes, no = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.builder.cbranch(condition, yes, no)
        self.is_reached = False
        return [Edge(yes, self.variables)], [Edge(no, self.variables)]

    def enter(self, edges: Sequence[Edge]) -> bool:
        """Continue where these edges join. Return whether there are any."""
        if len(edges) == 1:
            self.builder.position_at_end(edges[0].block)
            self.variables, self.is_reached = dict(edges[0].variables), True
        elif edges:
            first, *others = (edge.variables for edge in edges)
            Join(self, edges, [name for other in others for name in _differences(first, other)])
        return bool(edges)


def _differences(left: dict[str, Value], right: dict[str, Value]) -> Iterator[str]:
    return (name for name in left | right if left.get(name, ...) is not right.get(name, ...))


class Join:
    """A new block in which `flow` continues. The variables in `names` differ among its edges."""

    def __init__(self, flow: Flow, edges: Sequence[Edge], names: Iterable[str]) -> None:
        flow.joins += 1
        self.flow, self.number, self.edges = flow, flow.joins, list[Edge]()
        self.block = flow.builder.append_basic_block()
        self._merged = {name: _Merged(self, name) for name in names}
        self.add(edges)
        flow.builder.position_at_end(self.block)
        flow.variables, flow.is_reached = edges[0].variables | self._merged, True

    def add(self, edges: Sequence[Edge]) -> None:
        """Make these edges jump here."""
        for edge in edges:
            ir.IRBuilder(edge.block).branch(self.block)
        self.edges += edges
        for merged in [merged for merged in self._merged.values() if merged.type is not None]:
            merged.store(edges)


class _Merged:
    """A variable at a join. Its first read gives it a stack slot, which LLVM turns into a phi."""

    def __init__(self, join: Join, name: str) -> None:
        self._join, self._name, self._key = join, name, (join.number, name)
        self.type: Any = None

    def resolve(self, default: Any = None) -> Value:
        """Return the value. `default` is its type if no edge has assigned it so far."""
        if self.type is None:
            if (found := [*self._types(set())] or [default])[0] is None:
                raise NameError(f"{self._name} is read before it is assigned")
            self.type = functools.reduce(self._common, found)
            self._slot = self._join.flow.allocate(self.type)
            builder = ir.IRBuilder()
            builder.position_at_start(self._join.block)
            self._value = value_of(builder, builder.load(self._slot), self.type)
            self.store(self._join.edges)
        return self._value

    def store(self, edges: Sequence[Edge]) -> None:
        for block, variables in edges:
            value = variables.get(self._name)
            value = value.resolve(self.type) if isinstance(value, _Merged) else value
            builder = ir.IRBuilder()
            builder.position_before(block.terminator)
            if value is None:
                builder.store(CONTEXT.get_constant_null(self.type), self._slot)
            elif (wider := self._common(self.type, type_of(value))) == self.type:
                builder.store(code_of(builder, value, self.type), self._slot)
            else:
                widened = self._join.flow.widened
                widened[self._key] = self._common(widened.get(self._key, wider), wider)

    def _types(self, seen: set["_Merged"]) -> Iterator[Any]:
        """Yield the types of the assignments that are known to reach this join."""
        if self.type is not None:
            yield self.type
        elif self not in seen:
            seen.add(self)
            if self._key in (widened := self._join.flow.widened):
                yield widened[self._key]
            for _, variables in self._join.edges:
                if isinstance(value := variables.get(self._name), _Merged):
                    yield from value._types(seen)
                elif value is not None:
                    yield type_of(value)

    def _common(self, left: Any, right: Any) -> Any:
        if (common := common_type(left, right)) is None:
            raise TypeError(f"{self._name} is {left} on one path and {right} on another")
        return common
