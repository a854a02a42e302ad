"""The segment primitives. `params` says what each computes."""

from typing import Any

from shoal._core.dtypes import counter_dtype
from shoal._core.primitive import CONSTANT, Primitive, Spec
from shoal._ops.segment import shapes
from shoal._ops.segment.params import Reduce, rows_of


def with_positions(params: Reduce, data: Spec, ids: Spec, sources: Spec | None, *_: Any) -> Reduce:
    """The derivative of a maximum or a minimum goes through the rows at which it was found."""
    if params.op in ("max", "min") and params.index_dtype is None:
        return params._replace(index_dtype=counter_dtype(rows_of(data, sources)))
    return params


def _primitive(name: str, rules: str | None, *batch_axes: int | None, **rest: Any) -> Primitive:
    """`rules` is the file of `derivatives` that holds its own."""
    return Primitive(
        f"segment_{name}",
        infer=getattr(shapes, f"of_{name}"),
        derivative=f"{__package__}.derivatives.{rules}.of_{name}" if rules else CONSTANT,
        selector=f"{__package__}.{{}}.{name}",
        batch_axes=batch_axes,
        output_batch_axis=1,
        **rest,
    )


def is_linear(params: Any) -> bool:
    return params.op in ("sum", "mean", "centre", "softmax_change")


REDUCE = _primitive(
    "reduce", "reductions", 1, None, None, 1, differentiated=with_positions, is_linear=is_linear
)
SPREAD = _primitive("spread", "reductions", 1, None, 1, 1)
PICK = _primitive("pick", "reductions", 1, None, 1)
DOT = _primitive("dot", "reductions", 1, None, 1, None)
DIVIDE = _primitive("divide", "reductions", 1, 1)
COFACTORS = _primitive("cofactors", "products", 1, None, 1, 1, 1)
SUMMARISE = _primitive("summarise", "statistics", 1, None, is_linear=is_linear)
NORMALISE = _primitive("normalise", "statistics", 1, None, 1, is_linear=is_linear)
GROUP = _primitive("group", None, None)
LABEL = _primitive("label", None, None)
ADJACENCY = _primitive("adjacency", None, None, None)
