"""Compiles a call whose scalars change between runs as one operator that makes the call eagerly.

A query, a fill value or a range is checked and rounded by its value, which a symbol does not have.
So the function is traced on example values, only to learn the shapes and dtypes of its results.
The operator calls it with the real values when the graph runs, and again in the backward pass.
"""

import inspect
import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from shoal._core.arrays import Arrays, PytreeNode
from shoal._core.errors import UnsupportedError
from shoal._core.options import current_options, options
from shoal._core.symbolic import ShapeOnly
from shoal._interop.registry import PUBLIC_FUNCTIONS
from shoal._interop.torch import internals, operators
from shoal._interop.torch.tensors import TENSORS

PYTREE_CLASSES = tuple(PytreeNode.__subclasses__())
_DTYPES = {str(x): x for x in vars(torch).values() if type(x) is torch.dtype}
# Maps each class of symbols to the Python type that it stands for.
PYTHON_TYPES: dict[type, type] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}


def call(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Trace a call of `PUBLIC_FUNCTIONS[name]`, some of whose arguments are symbols."""
    function, codes, examples = PUBLIC_FUNCTIONS[name], {}, {}
    arguments = inspect.signature(function).bind(*args, **kwargs).arguments
    # The operator supports neither `torch.func`, forward mode nor nested tensors.
    has_nested = any(isinstance(x, Tensor) and x.is_nested for x in arguments.values())
    is_private = not torch.compiler.is_exporting()  # and no saved program may hold it
    encoder = _Encoder(may_defer=is_private and not (internals.needs_autograd(()) or has_nested))
    out = arguments.pop("out") if isinstance(arguments.get("out"), Tensor) else None
    for parameter, value in arguments.items():
        depth = _size_depth(function.__name__, parameter, value)
        codes[parameter], examples[parameter] = encoder.encode(value, depth, parameter == "bins")
    if not encoder.has_deferred:
        return function(**examples, **({} if out is None else {"out": out}))
    if out is not None:  # writing `out` must not change the input that the backward pass reads
        encoder.tensors[0] = encoder.tensors[0].clone()
    # Nothing reads the values of these results, so the compiler removes them as dead code.
    scratch = {} if out is None else {"out": torch.empty_like(out)}
    likes, structure = internals.tree_flatten(function(**examples, **scratch))
    problem = {
        "function": name,
        "arguments": codes,
        "deterministic": current_options().deterministic,
        "differentiable": [at for at, like in enumerate(likes) if like.requires_grad],
    }
    # A float stays symbolic only if the compiler can turn its use into arithmetic on tensors.
    floats = [torch.ones((), dtype=torch.float64, device="cpu") * x for x in encoder.floats]
    results = _Call.apply((problem, encoder.integers, floats, likes), *encoder.tensors)  # type: ignore[no-untyped-call]
    return internals.tree_unflatten(results, structure) if out is None else out.copy_(results[0])


def _size_depth(function: str, parameter: str, value: Any) -> int:
    """Return how many lists may enclose an integer that is a size or an axis, or -1 if none is."""
    if parameter in ("values", "fill_value") or function == "digitize":
        return -1
    if (function, parameter) == ("histogram2d", "bins"):
        return int(isinstance(value, (list, tuple)) and len(value) == 2)
    return int((function, parameter) == ("histogramdd", "bins"))


class _Encoder:
    """Splits arguments into codes, which JSON can hold, and the operands of the operator."""

    def __init__(self, may_defer: bool) -> None:
        self._may_defer = may_defer  # otherwise each scalar is specialized, and Dynamo guards on it
        self.tensors: list[Tensor] = []
        self.integers: list[torch.SymInt] = []
        self.floats: list[Any] = []
        self.has_deferred = False

    def encode(self, value: Any, size_depth: int, is_bins: bool = False) -> tuple[Any, Any]:
        """Return the code of a value, and the example to trace in its place."""
        if isinstance(value, (list, tuple)):
            pairs = [self.encode(item, size_depth - 1, is_bins) for item in value]
            examples = [example for _, example in pairs]
            code = ["list", *(code for code, _ in pairs)]
            return code, examples if isinstance(value, list) else tuple(examples)
        if isinstance(value, PytreeNode):
            codes = (self.encode(item, 0)[0] for item in value._flatten())
            return ["node", PYTREE_CLASSES.index(type(value)), *codes], value
        if isinstance(value, torch.dtype):
            return ["dtype", str(value)], value
        if isinstance(value, Tensor):
            return _add_operand("tensor", self.tensors, value), value
        if isinstance(value, torch.SymInt) and size_depth >= 0:
            defers = is_bins and self._may_defer  # the width of a bin is computed from its value
            self.has_deferred |= defers
            return _add_operand("int", self.integers, value), ShapeOnly(value) if defers else value
        if (cls := PYTHON_TYPES.get(type(value))) is None:
            return value, value
        hint = internals.symbol_hint(value)
        is_checked = cls is int and hint is not None
        if cls is bool or not self._may_defer or (is_checked and not _fits_int64(value)):
            return (value := cls(value)), value
        self.has_deferred = True
        operands = self.integers if cls is int else self.floats
        return _add_operand(cls.__name__, operands, value), cls(1 if hint is None else hint)


def _fits_int64(value: Any) -> bool:
    """The first comparison adds a guard at 2**53, beyond which bin edges may change dtype."""
    return bool(-(2**53) < value < 2**53 or -(2**63) <= value < 2**63)


def _add_operand(tag: str, operands: list[Any], operand: Any) -> list[Any]:
    operands.append(operand)
    return [tag, len(operands) - 1]


def _decode(code: Any, operands: dict[str, Sequence[Any]]) -> Any:
    if not isinstance(code, list):
        return code
    tag, *items = code
    if tag == "list":
        return [_decode(item, operands) for item in items]
    if tag == "node":
        return PYTREE_CLASSES[items[0]]._unflatten(*(_decode(x, operands) for x in items[1:]))
    return _DTYPES[items[0]] if tag == "dtype" else operands[tag][items[0]]


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rest: tuple[Any, ...], *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.problem, ctx.integers, ctx.floats, likes = rest
        results = _invoke(ctx, likes, tensors)
        kept = ctx.problem["differentiable"]
        ctx.mark_non_differentiable(*(x for at, x in enumerate(results) if at not in kept))
        ctx.save_for_backward(*tensors)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        tensors, needs_grad = ctx.saved_tensors, ctx.needs_input_grad[1:]
        wrt = [at for at, needed in enumerate(needs_grad) if needed]
        given = [cotangents[at] for at in ctx.problem["differentiable"]]
        gradients = iter(_invoke(ctx, [tensors[at] for at in wrt], tensors, given, wrt))
        return None, *(next(gradients) if needed else None for needed in needs_grad)


def _invoke(
    ctx: Any, likes: Arrays, tensors: Arrays, cotangents: Arrays = (), wrt: Sequence[int] = ()
) -> Any:
    """Return the results, or the gradients of the tensors at `wrt`, with the shapes of `likes`."""
    outputs = [(str(like.dtype), like.ndim) for like in likes]
    text = json.dumps({**ctx.problem, "wrt": wrt, "outputs": outputs})
    sizes = [size for like in likes for size in like.shape]
    return _OPERATOR(text, tensors, ctx.integers, ctx.floats, cotangents, sizes)


def _run(
    text: str,
    tensors: list[Tensor],
    integers: list[int],
    floats: list[Tensor],
    cotangents: list[Tensor],
    sizes: list[int],
) -> list[Tensor]:
    problem = json.loads(text)
    function = PUBLIC_FUNCTIONS[problem["function"]]
    numbers: dict[str, Sequence[Any]] = {"int": integers, "float": [x.item() for x in floats]}

    def forward(*primals: Tensor) -> list[Tensor]:
        given = dict(enumerate(tensors)) | dict(zip(problem["wrt"], primals, strict=True))
        operands = {**numbers, "tensor": list(given.values())}
        arguments = {name: _decode(code, operands) for name, code in problem["arguments"].items()}
        with options(deterministic=problem["deterministic"]):
            leaves, _ = internals.tree_flatten(function(**arguments))
        return [leaves[at] for at in problem["differentiable"]] if primals else leaves

    if problem["wrt"]:  # autograd is off inside an operator, but `torch.func` still works
        vjp = torch.func.vjp(forward, *(tensors[at] for at in problem["wrt"]))[1]
        return [TENSORS.copy(gradient) for gradient in vjp(cotangents)]
    results = forward()
    if [str(x.dtype) for x in results] != [dtype for dtype, _ in problem["outputs"]]:
        raise UnsupportedError(
            f"{function.__name__}: these numbers give a result of another "
            "type than those that it was compiled for; pass them in a tensor"
        )
    return [x.contiguous() for x in results]


def _fake(text: str, tensors: list[Tensor], *rest: Any) -> list[Tensor]:
    sizes, device = iter(rest[-1]), max((x.device for x in tensors), key=lambda x: x.type != "cpu")
    return [
        torch.empty([next(sizes) for _ in range(rank)], dtype=_DTYPES[dtype], device=device)
        for dtype, rank in json.loads(text)["outputs"]
    ]


_SCHEMA = (
    "deferred(str problem, Tensor[] tensors, SymInt[] integers, Tensor[] floats, "
    "Tensor[] cotangents, SymInt[] sizes) -> Tensor[]"
)
# A replayed CUDA graph would repeat the scalars that it was captured with.
_TAGS = torch.Tag.needs_exact_strides, torch.Tag.cudagraph_unsafe
_OPERATOR = operators.define(operators.PRIVATE, _SCHEMA, _run, _fake, *_TAGS)
