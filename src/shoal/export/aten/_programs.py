"""The public functions, which apply the rules to an exported program."""

import collections
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram

from shoal._core.errors import UnsupportedError
from shoal._core.primitive import Primitive
from shoal._interop.encoding import decode_params
from shoal._interop.torch.operators import OPERATORS
from shoal.export.aten._rules import RULES, apply

# The public functions behind each operator that has no rule.
WITHOUT_RULE = {
    "adjacency": "the cache of a `Graph`, which an exported model never uses",
    "dropout_mask": "`segment_attention` with `dropout`, as in an attention layer in training mode",
    "lookups": "the gradient of a reduction with `sparse_grad`",
    "put_elements": "the gradient of a segment's sort, top-k, quantile, first or last value",
    "segment_attention_vjp": "the gradient of `segment_attention`",
    "segment_exclusive_product": "the gradient of a product",
    "segment_recurrence": "the gradient of a scan",
    "segment_spread": "the gradient of an aggregation of `shoal.compat.pyg`",
}


def _run_rule(
    primitive: Primitive, inputs: list[Any], params: str, sizes: list[int], deterministic: bool
) -> list[Tensor]:
    return apply(primitive, decode_params(primitive, params, sizes), *inputs)


def decomposition_table() -> dict[Any, Callable[..., Any]]:
    """Return the decompositions of shoal's operators, for `ExportedProgram.run_decompositions`.

    Use it to combine them with other decompositions. Unlike `decompose`, PyTorch silently keeps an
    operator that is not in the table.

    Returns
    -------
    dict
        A new dictionary from each operator that has a decomposition to that function.

    Examples
    --------
    >>> import torch
    >>> from shoal.export.aten import decomposition_table
    >>> table = torch.export.default_decompositions()
    >>> table.update(decomposition_table())
    >>> torch.ops.shoal.segment_reduce.default in table
    True
    """
    return {OPERATORS[primitive]: functools.partial(_run_rule, primitive) for primitive in RULES}


def decompose(program: ExportedProgram) -> ExportedProgram:
    """Replace shoal's operators in an exported program by standard ATen operators.

    The result loads and runs without shoal, and AOTInductor and `torch.onnx.export` accept it. It
    has the same inputs, outputs and dynamic shapes. It is slower than shoal's own kernels.

    Parameters
    ----------
    program : torch.export.ExportedProgram
        A result of `torch.export.export` or `torch.export.load`. It is not modified.

    Returns
    -------
    torch.export.ExportedProgram
        A program that holds no operator or object of shoal. It returns a plain tuple in place of
        one of shoal's named tuples.

    Raises
    ------
    UnsupportedError
        If an operator has no decomposition, or an input or an output is a `Groups` or a `Graph`.
        The message names each such operator, and the functions that use it.

    Examples
    --------
    >>> import torch
    >>> from shoal.export.aten import decompose
    >>> class Pool(torch.nn.Module):
    ...     def forward(self, x, ids):
    ...         return shoal.segment_max(x, ids, 3)
    >>> inputs = torch.tensor([1.0, 2.0, 4.0]), torch.tensor([0, 0, 2])
    >>> decompose(torch.export.export(Pool(), inputs)).module()(*inputs)
    tensor([2., 0., 4.])
    """
    if not isinstance(program, ExportedProgram):
        raise UnsupportedError(
            f"decompose: program is a {type(program).__name__}; it must be an ExportedProgram, "
            "which torch.export.export returns"
        )
    in_spec, out_spec = map(_without_shoal_classes, program.call_spec)
    result: ExportedProgram = program.run_decompositions(decomposition_table())
    if missing := sorted({operator.name() for operator in _shoal_operators(result)}):
        lines = (
            f"\n  {name}, from {WITHOUT_RULE.get(name.partition('::')[2], 'a function of shoal')}"
            for name in missing
        )
        raise UnsupportedError(f"decompose: these operators have no decomposition:{''.join(lines)}")
    signature = result.module_call_graph[0].signature
    assert signature
    signature.in_spec, signature.out_spec = in_spec, out_spec
    return result


def _shoal_operators(program: ExportedProgram) -> Iterator[Any]:
    """Yield shoal's operators in a program, including those in the branches of control flow."""
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            targets = (node.target for node in module.graph.nodes)
            yield from (x for x in targets if getattr(x, "namespace", None) == "shoal")


def _without_shoal_classes(spec: Any) -> Any:
    """Return the tree of a program's inputs or outputs, with tuples for shoal's named tuples."""
    if spec.is_leaf():
        return spec
    cls = spec.context if spec.type is collections.namedtuple else spec.type
    children = [_without_shoal_classes(spec.child(at)) for at in range(spec.num_children)]
    if cls.__module__.partition(".")[0] != "shoal":
        return type(spec)(spec.type, spec.context, children)
    if not issubclass(cls, tuple):
        raise UnsupportedError(
            f"decompose: the program takes or returns a {cls.__name__}, which needs shoal; pass "
            "the ids or the edges as a tensor, and build it inside the model"
        )
    return type(spec)(tuple, None, children)
