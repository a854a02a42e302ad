"""A compiled call whose scalars change from run to run, as one operator that makes it eagerly.

A query, a fill value or a range is checked and rounded by its value, which a symbol does not have.
So the function is traced with stand-ins for them, only to learn what it returns, and runs with the
real values when the graph does. Its backward pass repeats the call.
"""

import inspect
import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from shoal._core.arrays import PytreeNode
from shoal._core.errors import UnsupportedError
from shoal._core.options import current_options, options
from shoal._core.primitive import named
from shoal._core.symbolic import ShapeOnly
from shoal._interop.torch import modes

_SCALAR_PARAMETERS = "values", "fill_value"  # any other integer outside a list is a size or an axis
_PLAIN_TYPES: dict[type, type] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}


class _Encoder:
    """Splits arguments into what JSON holds, and the operands of the operator."""

    def __init__(self, defers: bool) -> None:
        self._defers = defers  # otherwise a scalar takes its value, on which Dynamo then guards
        self.tensors: list[Tensor] = []
        self.int_array: list[torch.SymInt] = []
        self.floats: list[Any] = []
        self.has_scalars = False

    def encode(self, value: Any, size_depth: int, is_bins: bool = False) -> tuple[Any, Any]:
        """The code and the stand-in. Integers are sizes inside at most `size_depth` lists."""
        if isinstance(value, (list, tuple)):
            pairs = [self.encode(part, size_depth - 1, is_bins) for part in value]
            parts = [stand_in for _, stand_in in pairs]
            code = ["list", *(code for code, _ in pairs)]
            return code, parts if isinstance(value, list) else tuple(parts)
        if isinstance(value, PytreeNode):
            kind, codes = type(value), (self.encode(part, 0)[0] for part in value._flatten())
            return ["bundle", f"{kind.__module__}.{kind.__name__}", *codes], value
        if isinstance(value, torch.dtype):
            return ["dtype", str(value)], value
        if isinstance(value, Tensor):
            return _listed("tensor", self.tensors, value), value
        if isinstance(value, torch.SymInt) and size_depth >= 0:
            is_scalar = is_bins and self._defers  # the width of a bin is computed from its value
            self.has_scalars |= is_scalar
            return _listed("int", self.int_array, value), ShapeOnly(value) if is_scalar else value
        if (plain := _PLAIN_TYPES.get(type(value))) is None:
            return value, value
        hint = value.node.hint  # None if only data decide the value
        if (
            plain is bool
            or not self._defers
            or (plain is int and hint is not None and not _fits(value))
        ):
            return (value := plain(value)), value
        self.has_scalars = True
        operands = self.int_array if plain is int else self.floats
        return _listed(plain.__name__, operands, value), plain(1 if hint is None else hint)


def _fits(value: Any) -> bool:
    """Whether int64 holds it. The first test gets a guard, since edges past it may change type."""
    return bool(-(2**53) < value < 2**53 or -(2**63) <= value < 2**63)


def _listed(kind: str, operands: list[Any], operand: Any) -> list[Any]:
    operands.append(operand)
    return [kind, len(operands) - 1]


def _decoded(code: Any, operands: dict[str, Sequence[Any]]) -> Any:
    if not isinstance(code, list):
        return code
    kind, *parts = code
    if kind == "list":
        return [_decoded(part, operands) for part in parts]
    if kind == "bundle":
        return named(parts[0])._unflatten(*(_decoded(part, operands) for part in parts[1:]))
    return named(parts[0]) if kind == "dtype" else operands[kind][parts[0]]


def _size_depth(function: str, parameter: str) -> int:
    if parameter in _SCALAR_PARAMETERS:
        return -1
    return int((function, parameter) == ("histogramdd", "bins"))


def call(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Trace the function with the dotted `name`, some of whose arguments are symbols."""
    # The operator does not serve `torch.func` or forward mode.
    function, encoder, codes, stand_ins = (
        named(name),
        _Encoder(not modes.needs_autograd(())),
        {},
        {},
    )
    arguments = inspect.signature(function).bind(*args, **kwargs).arguments
    out = arguments.pop("out") if isinstance(arguments.get("out"), Tensor) else None
    for parameter, value in arguments.items():
        depth = _size_depth(function.__name__, parameter)
        codes[parameter], stand_ins[parameter] = encoder.encode(value, depth, parameter == "bins")
    if not encoder.has_scalars:
        return function(**stand_ins, **({} if out is None else {"out": out}))
    if out is not None:  # writing it must not change the input that the backward pass reads
        encoder.tensors[0] = encoder.tensors[0].clone()
    # Nothing reads these results, so the compiler deletes what made them.
    spare = {} if out is None else {"out": torch.empty_like(out)}
    likes, structure = pytree.tree_flatten(function(**stand_ins, **spare))
    problem = {
        "function": name,
        "arguments": codes,
        "deterministic": current_options().deterministic,
        "differentiable": [at for at, like in enumerate(likes) if like.requires_grad],
    }
    # A float stays a symbol only where the compiler can turn its use into arithmetic on tensors.
    floats = [torch.ones((), dtype=torch.float64, device="cpu") * x for x in encoder.floats]
    differentiably: Any = _Call.apply
    results = differentiably((problem, encoder.integers, floats, likes), *encoder.tensors)
    return pytree.tree_unflatten(results, structure) if out is None else out.copy_(results[0])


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
        tensors, needs = ctx.saved_tensors, ctx.needs_input_grad[1:]
        by = [at for at, needed in enumerate(needs) if needed]
        given = [cotangents[at] for at in ctx.problem["differentiable"]]
        gradients = iter(_invoke(ctx, [tensors[at] for at in by], tensors, given, by))
        return None, *(next(gradients) if needed else None for needed in needs)


def _invoke(
    ctx: Any,
    likes: Sequence[Tensor],
    tensors: Sequence[Tensor],
    cotangents: Sequence[Tensor] = (),
    by: Sequence[int] = (),
) -> list[Tensor]:
    """The results, or the gradients of the tensors that `by` numbers. They are like `likes`."""
    outputs = [(str(like.dtype), like.ndim) for like in likes]
    text = json.dumps({**ctx.problem, "by": by, "outputs": outputs})
    sizes = [size for like in likes for size in like.shape]
    results: list[Tensor] = _OPERATOR(text, tensors, ctx.integers, ctx.floats, cotangents, sizes)
    return results


def _run(
    text: str,
    tensors: list[Tensor],
    integers: list[int],
    floats: list[Tensor],
    cotangents: list[Tensor],
    sizes: list[int],
) -> list[Tensor]:
    problem = json.loads(text)
    numbers: dict[str, Sequence[Any]] = {"int": integers, "float": [x.item() for x in floats]}

    def results_of(*varied: Tensor) -> list[Tensor]:
        given = dict(enumerate(tensors)) | dict(zip(problem["by"], varied, strict=True))
        operands = {**numbers, "tensor": list(given.values())}
        arguments = {name: _decoded(code, operands) for name, code in problem["arguments"].items()}
        with options(deterministic=problem["deterministic"]):
            leaves = pytree.tree_leaves(named(problem["function"])(**arguments))
        return [leaves[at] for at in problem["differentiable"]] if varied else leaves

    if problem["by"]:  # autograd is off inside an operator, but `torch.func` brings its own
        pull_back = torch.func.vjp(results_of, *(tensors[at] for at in problem["by"]))[1]
        return [
            gradient.clone(memory_format=torch.contiguous_format)
            for gradient in pull_back(cotangents)
        ]
    results = results_of()
    if [str(x.dtype) for x in results] != [dtype for dtype, _ in problem["outputs"]]:
        raise UnsupportedError(
            f"{problem['function'].rpartition('.')[2]}: these numbers give a result of another "
            "type than those that it was compiled for; pass them in a tensor"
        )
    return [x.contiguous() for x in results]


def _fake(text: str, tensors: list[Tensor], *rest: Any) -> list[Tensor]:
    sizes, device = iter(rest[-1]), max((x.device for x in tensors), key=lambda x: x.type != "cpu")
    return [
        torch.empty([next(sizes) for _ in range(rank)], dtype=named(dtype), device=device)
        for dtype, rank in json.loads(text)["outputs"]
    ]


_LIBRARY = torch.library.Library("_shoal", "FRAGMENT")
_LIBRARY.define(
    "deferred(str problem, Tensor[] tensors, SymInt[] integers, Tensor[] floats, "
    "Tensor[] cotangents, SymInt[] sizes) -> Tensor[]",
    # A replayed CUDA graph would repeat the values that it was captured with.
    tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides, torch.Tag.cudagraph_unsafe),
)
_OPERATOR = torch.ops._shoal.deferred.default
_LIBRARY.impl(_OPERATOR, _run, "CompositeExplicitAutograd")
torch.library.register_fake(_OPERATOR, _fake, lib=_LIBRARY)
