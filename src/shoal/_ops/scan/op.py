"""The segmented scan, and the linear recurrence that its derivatives are written in.

They take `data` of shape `[N, ...]`, and `ids` in one of the forms that `grouping/op.py` describes.
"sorted" and "unsorted" mean the same here. Each column of each segment is scanned in the order of
its rows, or from the last row with `reverse`. Every output has the shape of `data`. A skipped row
gets 0 in the first output, and affects no other row.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import Derivative, LinearMap, LinearMaps
from shoal._core.dtypes import DTYPES, FLOAT64, INT32, DType, opmath_dtype
from shoal._core.primitive import Call, Caller, Primitive
from shoal._ops.grouping.batching import IDS, ROWS, Folding
from shoal._ops.grouping.op import Order
from shoal._ops.linear import cast_map, computed_in, dtype_of
from shoal._ops.segment.op import check_dtypes_match, check_segments

Op = Literal["sum", "prod", "max", "min"]

# A stored exponent saturates at about this magnitude, so that two of them add up in an int32.
MAX_EXPONENT = 2**29


class Scan(NamedTuple):
    """`(data, ids) -> (scanned,)`. An `exclusive` scan leaves each row out of its own result.

    `scanned` has `dtype`. For a maximum or a minimum, that is the dtype of `data`. Otherwise it is
    a float at least as wide for floats, and any integer dtype for integers and bool.

    With `skip_nan`, a missing value leaves the running result as it is. That of a maximum or a
    minimum is missing too, until the first valid value.

    With `residuals`, more outputs follow. A maximum or a minimum adds the bools `records`, which
    mark each row that starts or replaces the extremum of its segment. A product adds its exclusive
    scan as `mantissas * 2**exponents`, in `opmath_dtype(dtype)` and int32. Each back end scales
    them as suits its own recurrence.
    """

    op: Op
    order: Order
    num_segments: int
    reverse: bool
    exclusive: bool
    dtype: DType
    skip_nan: bool = False
    residuals: bool = False


class Recurrence(NamedTuple):
    """`(data, ids, factors, records, mantissas, exponents) -> (z,)`, which is linear in `data`.

    It solves `z[i] = a[i] * z[i - 1] + s[i] * data[i]` from 0 in each segment. With `exclusive`,
    row `i` gets `z[i - 1]`. With `transposed`, it applies the transpose of that linear map. The
    operands that are present define `a` and `s`:

    - `factors` alone: `a` is `factors`, and `s` is 1.
    - `factors`, and the `mantissas` and `exponents` of their cumulative product: `s` is their
      exclusive product. This is the Jacobian of the cumulative product. It divides nothing.
    - `records` alone: `s` is `records`, and `a` is `1 - s`. This is the Jacobian of a cumulative
      maximum or minimum.

    With `skip_nan`, a row whose factor is NaN has `a = 1` and `s = 0`. If it also `is_sum`, the
    other factors count as 1. That is the Jacobian of a cumulative sum that skips NaN.

    Zero times anything is zero here, so a factor of 0 cuts off even NaN. With `factors`, no partial
    result overflows or underflows.
    """

    order: Order
    num_segments: int
    reverse: bool
    exclusive: bool
    transposed: bool = False
    skip_nan: bool = False
    is_sum: bool = False

    def op(self, factors: Spec | None) -> Op:
        """Return "prod" if `a` may be any number, and "sum" if it is only 0 or 1."""
        return "prod" if factors and not self.is_sum else "sum"


def _infer_scan(params: Scan, data: Spec, ids: Spec) -> tuple[Spec, ...]:
    check_segments(params, data, ids)
    dtypes = [params.dtype]
    if params.residuals:
        dtypes += [opmath_dtype(params.dtype), INT32] if params.op == "prod" else [DTYPES["bool"]]
    return tuple(Spec(data.shape, dtype) for dtype in dtypes)


def _infer_recurrence(
    params: Recurrence, data: Spec, ids: Spec, factors: Spec | None, *_: Spec | None
) -> tuple[Spec]:
    check_dtypes_match(data, factors)
    return (data,)


def _with_residuals(params: Scan, data: Spec, ids: Spec) -> Scan:
    return params._replace(residuals=params.op != "sum" and data.dtype.is_float)


# A `vmap` axis only adds columns.
SCAN = Primitive(
    "segment_scan",
    _infer_scan,
    (-1, None),
    -1,
    params_for_grad=_with_residuals,
    is_linear=lambda params: params.op == "sum" and not params.skip_nan,
)
RECURRENCE = Primitive("segment_recurrence", _infer_recurrence, (-1, None, -1, -1, -1, -1), -1)
SCAN.fold = Folding((ROWS, IDS), (ROWS, ROWS, ROWS))
RECURRENCE.fold = Folding((ROWS, IDS, ROWS, ROWS, ROWS, ROWS), (ROWS,))


def jacobian_of(params: Scan) -> Recurrence:
    """Return the parameters of the JVP of a scan that is not linear."""
    op, order, num_segments, reverse, exclusive = params[:5]
    skip_nan = params.skip_nan and op in ("sum", "prod")  # A missing value is never a record.
    return Recurrence(order, num_segments, reverse, exclusive, False, skip_nan, op == "sum")


def jacobian_operands(
    params: Scan, data: Array, ids: Array, outputs: Sequence[Array]
) -> tuple[Array, ...]:
    """Return the inputs of that JVP after the tangent, from a scan with `residuals`."""
    if params.op == "sum":
        return ids, data, None, None, None
    if params.op == "prod":
        return ids, data, None, *outputs[1:]
    return ids, None, *outputs[1:], None, None


def _recurrence_map(call: Call, params: Recurrence, *operands: Array) -> LinearMap:
    transpose = params._replace(transposed=not params.transposed)
    return LinearMap(
        lambda tangent: call(RECURRENCE, params, tangent, *operands)[0],
        lambda cotangent: call(RECURRENCE, transpose, cotangent, *operands)[0],
    )


@SCAN.define_derivative
def _scan(params: Scan, inputs: Sequence[Array], outputs: Sequence[Array]) -> Derivative:
    (data, ids), plain = inputs, params._replace(residuals=False)

    def of_sum(call: Caller, ids: Array) -> LinearMaps:
        transpose = plain._replace(reverse=not params.reverse)
        linear = LinearMap(
            lambda tangent: call(SCAN, plain, tangent, ids)[0],
            lambda cotangent: call(SCAN, transpose, cotangent, ids)[0],
        )
        return {0: linear}

    def of_others(call: Caller, *operands: Array) -> LinearMaps:
        return {0: _recurrence_map(call, jacobian_of(params), *operands)}

    is_linear = SCAN.is_linear(params)
    saved = (ids,) if is_linear else jacobian_operands(params, data, ids, outputs)
    maps = of_sum if is_linear else of_others
    if dtype_of(data) is params.dtype:
        return Derivative(saved, maps)
    return Derivative(saved, computed_in(params.dtype, maps, inputs, outputs[0]))


@RECURRENCE.define_derivative
def _recurrence(params: Recurrence, inputs: Sequence[Array], _: Sequence[Array]) -> Derivative:
    def maps(call: Caller, data: Array, ids: Array, factors: Array, *others: Array) -> LinearMaps:
        linear = {0: _recurrence_map(call, params, ids, factors, *others)}
        if params.is_sum:  # The factors only mark rows.
            linear[2] = LinearMap.symmetric(call.xp.zeros_like)
        elif factors is not None:
            linear[2] = _wrt_factors(call, params, data, ids, factors, *others[1:])
        return linear

    data = None if inputs[2] is None or params.is_sum else inputs[0]
    return Derivative((data, *inputs[1:]), maps)


def _wrt_factors(
    call: Caller,
    params: Recurrence,
    data: Array,
    ids: Array,
    factors: Array,
    mantissas: Array,
    exponents: Array,
) -> LinearMap:
    """Return the derivative of a recurrence for its factors. It computes in float64, for range.

    A change `u` of the factors adds `u[i] * z[i - 1]` to step `i`. If `s` is their exclusive
    product, it also adds the change of `s[i]` times `data[i]`. The recurrence with `s = 1` then
    carries those terms on.
    """
    widen, forward = cast_map(call, dtype_of(data), FLOAT64), params._replace(transposed=False)

    def recurrences() -> tuple[LinearMap, LinearMap]:
        """Return the map that carries terms on, and the map from `data` to `z[i - 1]`."""
        wide = widen.apply(factors)
        scales = (None if mantissas is None else widen.apply(mantissas)), exponents
        return (
            _recurrence_map(call, forward, ids, wide, None, None, None),
            _recurrence_map(call, forward._replace(exclusive=True), ids, wide, None, *scales),
        )

    def kept(x: Array) -> Array:
        """Replace `x` by 0 at a missing factor, where even NaN must have no effect."""
        return call.xp.where(factors == factors, x, 0) if params.skip_nan else x

    def along(change: Array, x: Array) -> Array:
        """Differentiate the recurrence of `x` along `change`."""
        carry, previous = recurrences()
        change, x = kept(change), kept(x)
        terms = change * previous.apply(x)
        return carry.apply(terms if mantissas is None else terms + x * previous.apply(change))

    def pulled_back(cotangent: Array, x: Array, to_change: bool) -> Array:
        """Transpose `along` for one of its arguments. `x` is the other."""
        carry, previous = recurrences()
        weights, terms = carry.adjoint(cotangent), []
        if to_change or mantissas is not None:
            terms.append(weights * kept(previous.apply(x)))
        if not to_change or mantissas is not None:
            terms.append(previous.adjoint(weights * kept(x)))
        return sum(terms[1:], terms[0])

    if params.transposed:
        linear = LinearMap(
            lambda change: pulled_back(widen.apply(data), change, to_change=False),
            lambda cotangent: pulled_back(widen.apply(data), cotangent, to_change=True),
        )
    else:
        linear = LinearMap(
            lambda change: along(change, widen.apply(data)),
            lambda cotangent: pulled_back(cotangent, widen.apply(data), to_change=True),
        )
    return widen.then(linear).then(widen.transposed)
