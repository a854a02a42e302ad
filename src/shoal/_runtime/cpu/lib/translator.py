"""Translates the syntax tree of a kernel to LLVM IR, inferring its types on the way.

Numba's own front end, which works on bytecode and accepts far more, takes several times as long.
A kernel may use assignments, tuples, named tuples, operators, `if`, `while`, `for` over a tuple
or a `range` of int64s, and positional calls. Its globals and its closure are constants, and so is
an expression of Python's numbers. A branch that a constant rules out is not translated.
"""

import ast
import builtins
import functools
import linecache
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from llvmlite import ir
from numba import types

from shoal._core.errors import KernelError
from shoal._runtime.cpu.lib.flow import Edge, Flow, Join
from shoal._runtime.cpu.lib.values import Typed, Value, apply, code_of, type_of, value_of
from shoal._runtime.cpu.numba_internals import CONTEXT

_OPERATORS: dict[type, Any] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul},
    **{ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod},
    **{ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor},
    **{ast.LShift: operator.lshift, ast.RShift: operator.rshift, ast.Pow: operator.pow},
    **{ast.USub: operator.neg, ast.Invert: operator.invert, ast.Not: operator.not_},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.Gt: operator.gt, ast.GtE: operator.ge},
}
_RESULT = "the result"  # the variable in which a value crosses a join
_BYTES = ir.IntType(8).as_pointer()


@dataclass(frozen=True, eq=False)
class Helper:
    """A function that kernels call. If `shared`, calls with the same types share a translation."""

    function: Callable[..., Any]
    shared: bool


@dataclass
class _Frame:
    """One call of a function."""

    function: Any
    returns: list[Edge] = field(default_factory=list)
    loops: list[tuple[list[Edge], list[Edge]]] = field(default_factory=list)  # continues, breaks


def translate(
    function: Callable[..., Any], symbol: str, parameters: Sequence[Any], result: Any
) -> str:
    """Return an LLVM module that defines `function` as `symbol`, with these types."""
    prototype = ir.FunctionType(
        ir.VoidType() if result == types.void else CONTEXT.get_value_type(result),
        [CONTEXT.get_value_type(kind) for kind in parameters],
    )
    kernel = ir.Function(module := ir.Module(), prototype, symbol)

    def finish(builder: Any, value: Value) -> None:
        builder.ret_void() if result == types.void else builder.ret(code_of(builder, value, result))

    _define(kernel, function, parameters, finish, {})
    return str(module)


def _define(
    target: Any,
    function: Callable[..., Any],
    parameters: Sequence[Any],
    finish: Callable[[Any, Value], None],
    shared: dict[Any, tuple[Any, Any]],
) -> Value:
    """Fill the LLVM function `target`, which `finish` ends. Return the function's result."""
    target.attributes.add("nounwind")
    widened: dict[tuple[int, str], Any] = {}
    while True:
        before, flow = dict(widened), Flow(target, widened)
        args = [
            value_of(flow.builder, *pair) for pair in zip(target.args, parameters, strict=False)
        ]
        result = _Translator(flow, shared).inline(function, args)
        if widened == before:
            finish(flow.builder, result)
            return result
        target.blocks.clear()


@functools.cache
def _definitions(file: str) -> dict[tuple[int, str], Any]:
    """Return the functions of a file by their first line and name."""
    found = {}
    for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        if isinstance(node, ast.FunctionDef):
            found[min([node.lineno, *(x.lineno for x in node.decorator_list)]), node.name] = node
    return found


@functools.cache
def _assigned(loop: ast.AST) -> list[str]:
    names = (node for node in ast.walk(loop) if isinstance(node, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


class _Translator(ast.NodeVisitor):
    """Emits one LLVM function. Visiting an expression returns its value."""

    def __init__(self, flow: Flow, shared: dict[Any, tuple[Any, Any]]) -> None:
        self._flow, self._builder, self._shared = flow, flow.builder, shared
        self._frame = _Frame(None)

    def inline(self, function: Any, args: Sequence[Value]) -> Value:
        """Emit the body of a function, and return its result."""
        flow, code = self._flow, function.__code__
        caller, variables = self._frame, flow.variables
        self._frame = _Frame(function)
        flow.variables = dict(zip(code.co_varnames[: code.co_argcount], args, strict=True))
        body = _definitions(code.co_filename)[code.co_firstlineno, code.co_name].body
        self._statements([*body, ast.Return(None)])
        result = self._join_results(self._frame.returns)
        self._frame, flow.variables = caller, variables
        return result

    def _statements(self, nodes: Sequence[ast.stmt]) -> None:
        for node in nodes:
            try:
                if self._flow.is_reached:
                    self.visit(node)
            except KernelError:
                raise
            except Exception as error:
                place = f"{self._frame.function.__code__.co_filename}, line {node.lineno}"
                raise KernelError(f"{place} could not be compiled: {error!r}") from error

    def generic_visit(self, node: ast.AST) -> Value:
        raise SyntaxError(f"a kernel cannot use `{ast.unparse(node)}`")

    def _apply(self, function: Any, *operands: Value) -> Value:
        return apply(self._builder, function, *operands)

    def _leave_with(self, result: Value) -> list[Edge]:
        self._flow.variables[_RESULT] = result
        return self._flow.leave()

    def _join_results(self, edges: Sequence[Edge]) -> Value:
        self._flow.enter(edges)
        result = self._flow.read(_RESULT)
        del self._flow.variables[_RESULT]
        return result

    def _split(self, value: Value) -> tuple[list[Edge], list[Edge]]:
        """Branch on a value, and return the true and the false edges."""
        if isinstance(value, Typed):
            return self._flow.split(code_of(self._builder, value, types.boolean))
        return (self._flow.leave(), []) if value else ([], self._flow.leave())

    def _test(self, node: ast.expr) -> tuple[list[Edge], list[Edge]]:
        """Like `_split`, for an expression whose constant operands may rule out either side."""
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return self._test(operand)[::-1]
            case ast.BoolOp(op, operands):
                order = 1 if isinstance(op, ast.And) else -1
                undecided, decided = self._flow.leave(), list[Edge]()
                for operand in operands:
                    if self._flow.enter(undecided):
                        undecided, more = self._test(operand)[::order]
                        decided += more
                return (undecided, decided) if order == 1 else (decided, undecided)
        return self._split(self.visit(node))

    # Statements

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self._assign(target, value)

    def visit_AnnAssign(self, node: Any) -> None:
        if node.value:
            self._assign(node.target, self.visit(node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        def updated(old: Value) -> Value:
            return self._apply(_OPERATORS[type(node.op)], old, self.visit(node.value))

        if isinstance(node.target, ast.Subscript):
            place = self.visit(node.target.value), self.visit(node.target.slice)
            self._apply(operator.setitem, *place, updated(self._apply(operator.getitem, *place)))
        else:
            self._assign(node.target, updated(self.visit(node.target)))

    def _assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self._flow.variables[name] = value
            case ast.Tuple(targets):
                for pair in zip(targets, value, strict=True):
                    self._assign(*pair)
            case ast.Subscript(pointer, index):
                self._apply(operator.setitem, self.visit(pointer), self.visit(index), value)
            case _:
                self.generic_visit(target)

    def visit_Return(self, node: ast.Return) -> None:
        result = self.visit(node.value) if node.value else None
        self._frame.returns += self._leave_with(result)

    def visit_If(self, node: ast.If) -> None:
        ends = []
        for edges, body in zip(self._test(node.test), (node.body, node.orelse), strict=True):
            if self._flow.enter(edges):
                self._statements(body)
                ends += self._flow.leave()
        self._flow.enter(ends)

    def visit_While(self, node: ast.While) -> None:
        top = Join(self._flow, self._flow.leave(), _assigned(node))
        inside, exits = self._test(node.test)
        if self._flow.enter(inside):
            top.add(self._iteration(node, exits))
        self._flow.enter(exits)

    def visit_For(self, node: ast.For) -> None:
        flow, exits = self._flow, list[Edge]()
        match node.iter:
            case ast.Call(ast.Name("range"), args):
                return self._range_loop(node, *map(self.visit, args))
        for item in self.visit(node.iter):
            self._assign(node.target, item)
            if not flow.enter(self._iteration(node, exits)):
                break
        flow.enter(flow.leave() + exits)

    def _range_loop(self, node: ast.For, *bounds: Value) -> None:
        flow, builder, counter = self._flow, self._builder, f"the counter of line {node.lineno}"
        bounds = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        start, stop, step = (code_of(builder, bound, types.int64) for bound in bounds)
        flow.variables[counter] = Typed(types.int64, start)
        top = Join(flow, flow.leave(), [counter, *_assigned(node)])
        at = flow.read(counter)
        compare, zero = builder.icmp_signed, step.type(0)
        up, down = (builder.and_(compare(x, zero, step), compare(x, at.code, stop)) for x in "<>")
        inside, exits = flow.split(builder.or_(up, down))  # a step of 0 makes the range empty
        flow.enter(inside)
        self._assign(node.target, at)
        if flow.enter(self._iteration(node, exits)):
            flow.variables[counter] = Typed(types.int64, builder.add(at.code, step, flags=["nsw"]))
            top.add(flow.leave())
        flow.enter(exits)

    def _iteration(self, loop: ast.For | ast.While, breaks: list[Edge]) -> list[Edge]:
        """Emit a loop's body, and return the edges that go on to the next iteration."""
        if loop.orelse:
            raise SyntaxError("a kernel's loop cannot have an `else`")
        self._frame.loops.append(([], breaks))
        self._statements(loop.body)
        return self._frame.loops.pop()[0] + self._flow.leave()

    def visit_Continue(self, node: ast.Continue) -> None:
        self._frame.loops[-1][0].extend(self._flow.leave())

    def visit_Break(self, node: ast.Break) -> None:
        self._frame.loops[-1][1].extend(self._flow.leave())

    # Expressions

    def visit_Constant(self, node: ast.Constant) -> Value:
        return node.value

    def visit_Name(self, node: ast.Name) -> Value:
        function, name = self._frame.function, node.id
        if name in function.__code__.co_varnames:
            return self._flow.read(name)
        if name in (free := function.__code__.co_freevars):
            return function.__closure__[free.index(name)].cell_contents
        return function.__globals__[name] if name in function.__globals__ else vars(builtins)[name]

    def visit_Attribute(self, node: ast.Attribute) -> Value:
        return getattr(self.visit(node.value), node.attr)

    def visit_Tuple(self, node: ast.Tuple) -> Value:
        return tuple([self.visit(item) for item in node.elts])

    def visit_Subscript(self, node: ast.Subscript) -> Value:
        value, index = self.visit(node.value), self.visit(node.slice)
        if isinstance(value, tuple):
            return value[index]
        return self._apply(operator.getitem, value, index)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Value:
        return self._apply(_OPERATORS[type(node.op)], self.visit(node.operand))

    def visit_BinOp(self, node: ast.BinOp) -> Value:
        return self._apply(_OPERATORS[type(node.op)], self.visit(node.left), self.visit(node.right))

    def visit_Compare(self, node: ast.Compare) -> Value:
        left, ends = self.visit(node.left), list[Edge]()
        for op, operand in zip(node.ops, node.comparators, strict=True):
            right = self.visit(operand)
            holds, left = self._apply(_OPERATORS[type(op)], left, right), right
            if len(node.ops) == 1:
                return holds
            if not self._short_circuit(holds, True, operand is node.comparators[-1], ends):
                break
        return self._join_results(ends)

    def visit_BoolOp(self, node: ast.BoolOp) -> Value:
        is_and, ends = isinstance(node.op, ast.And), list[Edge]()
        for operand in node.values:
            if not self._short_circuit(
                self.visit(operand), is_and, operand is node.values[-1], ends
            ):
                break
        return self._join_results(ends)

    def _short_circuit(self, value: Value, is_and: bool, is_last: bool, ends: list[Edge]) -> bool:
        """Add the edge on which `value` is the result to `ends`. Return whether another goes on."""
        self._flow.variables[_RESULT] = value
        rest, done = ([], self._flow.leave()) if is_last else self._split(value)[:: is_and or -1]
        ends += done
        return self._flow.enter(rest)

    def visit_IfExp(self, node: ast.IfExp) -> Value:
        ends = []
        for edges, side in zip(self._test(node.test), (node.body, node.orelse), strict=True):
            if self._flow.enter(edges):
                ends += self._leave_with(self.visit(side))
        return self._join_results(ends)

    def visit_Call(self, node: ast.Call) -> Value:
        if node.keywords:
            return self.generic_visit(node)
        function, args = self.visit(node.func), [self.visit(arg) for arg in node.args]
        if isinstance(function, Helper):
            return (self._call_shared if function.shared else self.inline)(function.function, args)
        return function(*args) if hasattr(function, "_fields") else self._apply(function, *args)

    def _call_shared(self, function: Callable[..., Any], args: Sequence[Value]) -> Value:
        """Call an LLVM function, which stores its result through its last parameter."""
        builder, given = self._builder, [type_of(arg, literal=True) for arg in args]
        if (key := (function, *given)) not in self._shared:
            prototype = ir.FunctionType(
                ir.VoidType(), [*map(CONTEXT.get_value_type, given), _BYTES]
            )
            name = builder.module.get_unique_name(f"helper.{function.__name__}")
            callee = ir.Function(builder.module, prototype, name)
            callee.linkage = "internal"
            callee.attributes.add("alwaysinline")

            def finish(builder: Any, value: Value) -> None:
                code = code_of(builder, value, type_of(value))
                builder.store(code, builder.bitcast(callee.args[-1], code.type.as_pointer()))
                builder.ret_void()

            result = type_of(_define(callee, function, given, finish, self._shared))
            self._shared[key] = callee, result
        callee, result = self._shared[key]
        slot = self._flow.allocate(result)
        codes = [code_of(builder, *pair) for pair in zip(args, given, strict=True)]
        builder.call(callee, [*codes, builder.bitcast(slot, _BYTES)])
        return value_of(builder, builder.load(slot), result)
