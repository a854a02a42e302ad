"""The segment primitives: their shapes and their derivatives. `params` says what each computes."""

from collections.abc import Callable, Sequence

from shoal._core.dtypes import counter_dtype
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.primitive import Array, Call, Derivative, Linear, Primitive, Spec
from shoal._core.sizes import SIZE_LIMIT, check_rank
from shoal._ops.segment.params import Cofactors, Op, Order, Pick, Reduce, Spread, ids_name

Maps = dict[int, Linear]


def check_ids(ids: Spec, order: Order) -> None:
    name = ids_name(order)
    if not ids.dtype.is_integer:
        raise UnsupportedError(f"{name} has type {ids.dtype}; it must have an integer type")
    if len(ids.shape) != 1:
        raise InvalidProblemError(f"{name} has shape {ids.shape}; it must have one axis")


def check_data(data: Spec, op: Op, name: str = "data") -> None:
    check_rank(data.shape, name)
    if op == "mean" and not data.dtype.is_float:
        raise UnsupportedError(f"{name} has type {data.dtype}; a mean needs a floating-point type")
    if op in ("sum", "prod") and data.dtype.kind == "bool":
        raise UnsupportedError(
            f"{name} has type bool; a {op} needs numbers, so cast it to an integer"
        )


def _infer_reduce(params: Reduce, data: Spec, ids: Spec) -> tuple[Spec, ...]:
    if params.order == "offsets":
        if ids.shape[0] != params.num_segments + 1:
            raise InvalidProblemError(
                f"offsets has {ids.shape[0]} boundaries; {params.num_segments} segments need "
                f"{params.num_segments + 1}"
            )
    elif ids.shape[0] != data.shape[0]:
        raise InvalidProblemError(
            f"segment_ids has {ids.shape[0]} ids, but data has {data.shape[0]} rows; "
            "it must have one id per row"
        )
    shape = (params.num_segments, *data.shape[1:])
    outputs = tuple(Spec(shape, dtype) for dtype in (data.dtype, params.index_dtype) if dtype)
    if any(output.nbytes >= SIZE_LIMIT for output in outputs):
        raise InvalidProblemError(
            f"num_segments is {params.num_segments}; no memory holds a result of shape {shape}"
        )
    return outputs


def _infer_spread(params: Spread, table: Spec, *_: Spec | None) -> tuple[Spec, ...]:
    return (Spec((params.num_rows, *table.shape[1:]), table.dtype),)


def _linear_reduction(
    call: Call, op: Op, order: Order, rows: int, segments: int, ids: Array, positions: Array = None
) -> Linear:
    """A sum, a mean, or the choice of `positions`: rows to a table, and back by `SPREAD`."""

    def apply(data: Array) -> Array:
        if positions is None:
            return call(REDUCE, Reduce(op, order, segments, fill=0), data, ids)[0]
        return call(PICK, Pick(order), data, ids, positions)[0]

    spread = Spread(order, rows, mean=op == "mean")
    return Linear(apply, lambda table: call(SPREAD, spread, table, ids, positions)[0])


def _cofactor_sum(call: Call, params: Cofactors, data: Array, ids: Array, *rest: Array) -> Linear:
    """The sum over each segment of rows times cofactors. `rest` is the two optional tangents."""

    def apply(rows: Array) -> Array:
        terms = rows * call(COFACTORS, params, data, ids, None, *rest)[0]
        return call(REDUCE, Reduce("sum", params.order, params.num_segments, fill=0), terms, ids)[0]

    return Linear(apply, lambda table: call(COFACTORS, params, data, ids, table, *rest)[0])


def _reduce_derivative(
    params: Reduce, inputs: Sequence[Array], outputs: Sequence[Array]
) -> Derivative:
    (data, ids), (op, order, segments, *_) = inputs, params
    if op == "prod":
        cofactors = Cofactors(order, segments)
        return Derivative(
            (data, ids),
            lambda call, *saved: {0: _cofactor_sum(call, cofactors, *saved, None, None)},
        )
    rows = data.shape[0]
    return Derivative(
        (ids, *outputs[1:]),
        lambda call, *saved: {0: _linear_reduction(call, op, order, rows, segments, *saved)},
    )


def with_positions(params: Reduce, data: Spec, *_: Spec | None) -> Reduce:
    """The derivative of a maximum or a minimum goes through the rows at which it was found."""
    if params.op in ("max", "min") and params.index_dtype is None:
        return params._replace(index_dtype=counter_dtype(data.shape[0]))
    return params


def _spread_derivative(params: Spread, inputs: Sequence[Array], _: Sequence[Array]) -> Derivative:
    op: Op = "mean" if params.mean else "sum"
    problem = (op, params.order, params.num_rows, inputs[0].shape[0])
    return Derivative(
        tuple(inputs[1:]),
        lambda call, *saved: {0: _linear_reduction(call, *problem, *saved).transposed},
    )


def _pick_derivative(params: Pick, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    sizes = inputs[0].shape[0], outputs[0].shape[0]
    return Derivative(
        tuple(inputs[1:]),
        lambda call, *saved: {0: _linear_reduction(call, "sum", params.order, *sizes, *saved)},
    )


def _cofactors_derivative(
    params: Cofactors, inputs: Sequence[Array], _: Sequence[Array]
) -> Derivative:
    def maps(
        call: Call, data: Array, ids: Array, scale: Array, first: Array, second: Array
    ) -> Maps:
        def along(tangents: Callable[[Array], tuple[Array, Array]]) -> Linear:
            def apply(change: Array) -> Array:
                return call(COFACTORS, params, data, ids, scale, *tangents(change))[0]

            return Linear(apply, apply)  # the derivatives of a product are symmetric

        def one_more(change: Array) -> tuple[Array, Array]:
            if second is not None:
                raise UnsupportedError("a segment product has derivatives up to the third order")
            return (change, None) if first is None else (first, change)

        return {
            0: along(one_more),
            2: _cofactor_sum(call, params, data, ids, first, second).transposed,
            3: along(lambda change: (change, second)),
            4: along(lambda change: (first, change)),
        }

    return Derivative(tuple(inputs), maps)


REDUCE = Primitive(
    "segment_reduce",
    infer=_infer_reduce,
    selector="shoal._ops.segment.{}.reduce",
    derivative=_reduce_derivative,
    batch_axes=(1, None),
    output_batch_axis=1,
    differentiated=with_positions,
)
SPREAD = Primitive(
    "segment_spread",
    infer=_infer_spread,
    selector="shoal._ops.segment.{}.spread",
    derivative=_spread_derivative,
    batch_axes=(1, None, 1),
    output_batch_axis=1,
)
PICK = Primitive(
    "segment_pick",
    infer=lambda params, data, ids, positions: (Spec(positions.shape, data.dtype),),
    selector="shoal._ops.segment.{}.pick",
    derivative=_pick_derivative,
    batch_axes=(1, None, 1),
    output_batch_axis=1,
)
COFACTORS = Primitive(
    "segment_cofactors",
    infer=lambda params, data, *rest: (data,),
    selector="shoal._ops.segment.{}.cofactors",
    derivative=_cofactors_derivative,
    batch_axes=(1, None, 1, 1, 1),
    output_batch_axis=1,
)
