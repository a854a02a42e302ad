"""Translates the syntax trees of native functions to LLVM IR."""

import ast
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from shoal._runtime.native.instructions import Instruction

Function = Callable[..., Any]

# Division rounds toward zero, as in C.
_OPERATIONS = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "sdiv", ast.Mod: "srem"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "shl"},
    ast.RShift: "ashr",
}
_COMPARISONS = {
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "slt", ast.LtE: "sle"},
    **{ast.Gt: "sgt", ast.GtE: "sge"},
}


def symbol_of(function: Function) -> str:
    return f"{function.__module__}.{function.__name__}"


def translate(exported: Sequence[Function]) -> str:
    """Return an LLVM module with these functions, and a private copy of any other that they use."""
    functions, lines = list(exported), ["declare i64 @llvm.ctlz.i64(i64, i1)"]
    lines.append("@static = internal global [8 x i64] zeroinitializer")
    imports: dict[str, int] = {}  # the number of arguments of each C function
    for function in functions:  # the translator appends callees to this list
        lines += _Translator(function, functions, imports).definition(function in exported)
    lines += [f"declare i64 @{name}({', '.join(['i64'] * n)})" for name, n in imports.items()]
    return "\n".join(lines)


class _Translator:
    """Translates one function. A method for an expression returns its LLVM name or literal."""

    def __init__(self, function: Function, callees: list[Function], imports: dict[str, int]):
        self._function, self._callees, self._imports = function, callees, imports
        self._variables = function.__code__.co_varnames
        self._lines = [f"%{name}.slot = alloca i64" for name in self._variables]
        self._numbers = itertools.count()
        self._loops: list[tuple[str, str]] = []  # where `continue` and `break` go

    def definition(self, exported: bool) -> list[str]:
        tree: Any = ast.parse(inspect.getsource(self._function)).body[0]
        names = [parameter.arg for parameter in tree.args.args]
        self._lines += [f"store i64 %{name}, ptr %{name}.slot" for name in names]
        self._statements(tree.body[bool(ast.get_docstring(tree)) :])
        linkage, parameters = "" if exported else "internal", ", ".join(f"i64 %{x}" for x in names)
        head = f"define {linkage} i64 @{symbol_of(self._function)}({parameters}) nounwind {{"
        return [head, *self._lines, "ret i64 0", "}"]

    def _statements(self, nodes: Sequence[ast.stmt]) -> None:
        for node in nodes:
            match node:
                case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                    for target, value in zip(targets, list(map(self._value, values)), strict=True):
                        self._store(target, value)
                case ast.Assign([target], value):
                    self._store(target, self._value(value))
                case ast.AugAssign(target, operation, value):
                    self._store(target, self._value(ast.BinOp(target, operation, value)))
                case ast.Expr(value):
                    self._value(value)
                case ast.Return(value):
                    self._leave(f"ret i64 {self._value(value) if value else 0}")
                case ast.Continue() | ast.Break():
                    self._leave(f"br label %{self._loops[-1][isinstance(node, ast.Break)]}")
                case ast.If(test, body, otherwise):
                    other, end = self._branch(self._value(test)), self._label()
                    self._statements(body)
                    self._start(other, after=end)
                    self._statements(otherwise)
                    self._start(end)
                case ast.While(test, body, []):
                    self._loop(test, body, [])
                case ast.For(target, ast.Call(ast.Name("range"), [*first, last]), body, []):
                    self._store(target, self._value(first[0]) if first else "0")
                    step = ast.AugAssign(target, ast.Add(), ast.Constant(1))  # type: ignore[arg-type]
                    self._loop(ast.Compare(target, [ast.Lt()], [last]), body, [step])
                case _:
                    raise SyntaxError(f"a native function cannot have {ast.unparse(node)}")

    def _loop(self, test: ast.expr, body: Sequence[ast.stmt], step: Sequence[ast.stmt]) -> None:
        self._start(top := self._label())
        self._loops.append((self._label(), self._branch(self._value(test))))
        self._statements(body)
        again, end = self._loops.pop()
        self._start(again)
        self._statements(step)
        self._start(end, after=top)

    def _value(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(int(number)):
                return str(int(number))
            case ast.Name(name) if name not in self._variables:
                if callable(found := self._function.__globals__[name]):
                    return self._emit(f"ptrtoint ptr {self._link(found.function)} to i64")
                return str(int(found))
            case ast.Name() | ast.Subscript():
                return self._emit(f"load i64, ptr {self._address(node)}")
            case ast.BinOp(left, operation, right):
                words = f"{self._value(left)}, {self._value(right)}"
                return self._emit(f"{_OPERATIONS[type(operation)]} i64 {words}")
            case ast.UnaryOp(ast.USub(), operand):
                return self._emit(f"sub i64 0, {self._value(operand)}")
            case ast.UnaryOp(ast.Not(), operand):
                return self._value(ast.Compare(operand, [ast.Eq()], [ast.Constant(0)]))
            case ast.Compare(left, [ast.In()], [ast.Tuple(items)]):
                tests: list[ast.expr] = [ast.Compare(left, [ast.Eq()], [item]) for item in items]
                return self._value(ast.BoolOp(ast.Or(), tests))
            case ast.Compare(left, [comparison], [right]):
                words = f"{self._value(left)}, {self._value(right)}"
                holds = self._emit(f"icmp {_COMPARISONS[type(comparison)]} i64 {words}")
                return self._emit(f"zext i1 {holds} to i64")
            case ast.IfExp(test, chosen, otherwise):
                return self._conditional(test, chosen, otherwise)
            case ast.BoolOp(operation, [first, *rest]):  # only the truth of the result is defined
                other = rest[0] if len(rest) == 1 else ast.BoolOp(operation, rest)
                if isinstance(operation, ast.And):
                    return self._conditional(first, other, ast.Constant(0))
                return self._conditional(first, ast.Constant(1), other)
            case ast.Call(function, arguments, []):
                return self._call(function, list(map(self._value, arguments)))
        raise SyntaxError(f"a native function cannot have {ast.unparse(node)}")

    def _call(self, function: ast.expr, words: list[str]) -> str:
        match function:
            case ast.Attribute(ast.Name("C"), name):
                self._imports[name], callee = len(words), f"@{name}"
            case ast.Name(name) if name not in self._variables:
                if isinstance(found := self._function.__globals__[name], Instruction):
                    result = f"%{self._label()}"
                    self._lines += found.lines.format(*words, r=f"{result}.").split("; ")
                    return f"{result}."
                callee = self._link(found.function)
            case _:
                callee = self._emit(f"inttoptr i64 {self._value(function)} to ptr")
        return self._emit(f"call i64 {callee}({', '.join(f'i64 {word}' for word in words)})")

    def _conditional(self, test: ast.expr, chosen: ast.expr, otherwise: ast.expr) -> str:
        slot, end = f"%{self._label()}", self._label()
        self._lines.insert(0, f"{slot} = alloca i64")
        for node, following in (chosen, self._branch(self._value(test))), (otherwise, end):
            self._lines.append(f"store i64 {self._value(node)}, ptr {slot}")
            self._start(following, after=end)
        return self._emit(f"load i64, ptr {slot}")

    def _link(self, callee: Function) -> str:
        if callee not in self._callees:
            self._callees.append(callee)
        return f"@{symbol_of(callee)}"

    def _address(self, node: Any) -> str:
        if isinstance(node, ast.Name):
            return f"%{node.id}.slot"
        pointer = self._emit(f"inttoptr i64 {self._value(node.value)} to ptr")
        return self._emit(f"getelementptr i64, ptr {pointer}, i64 {self._value(node.slice)}")

    def _store(self, target: ast.expr, value: str) -> None:
        self._lines.append(f"store i64 {value}, ptr {self._address(target)}")

    def _branch(self, value: str) -> str:
        """Fall through if `value` is true. Otherwise jump to the returned label."""
        taken, other = self._label(), self._label()
        holds = self._emit(f"icmp ne i64 {value}, 0")
        self._lines += [f"br i1 {holds}, label %{taken}, label %{other}", f"{taken}:"]
        return other

    def _start(self, label: str, after: str | None = None) -> None:
        """Start a basic block. The previous one jumps to `after`, or else falls through."""
        self._lines += [f"br label %{after or label}", f"{label}:"]

    def _leave(self, line: str) -> None:
        self._lines += [line, f"{self._label()}:"]

    def _emit(self, operation: str) -> str:
        self._lines.append(f"{(name := '%' + self._label())} = {operation}")
        return name

    def _label(self) -> str:
        return f"n.{next(self._numbers)}"
