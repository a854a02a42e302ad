"""The derivative of a reduction whose table takes a sparse gradient.

The gradient has one entry for each lookup. Its values are the gradient of the gathered rows, which
the rule of the unfused reduction gives. So no step visits the rows of the table that were not read.
"""

from types import SimpleNamespace

from shoal._core.arrays import Array, Arrays
from shoal._core.derivative import Derivative, LinearMap, LinearMaps
from shoal._core.primitive import Call, Caller
from shoal._interop import framework_of
from shoal._ops.grouping.op import EXPAND_OFFSETS, ExpandOffsets
from shoal._ops.lookups.op import LOOKUPS, Lookups
from shoal._ops.segment.linear_maps import SegmentSum
from shoal._ops.segment.op import REDUCE, SPARSE_REDUCE, Reduce


def find_lookups(
    call: Call, params: Reduce, ids: Array, row_indices: Array, data_rows: int
) -> Arrays:
    """Return the outputs of `Lookups` for a reduction, whose ids may have any form."""
    if params.order == "offsets":
        (ids,) = call(EXPAND_OFFSETS, ExpandOffsets(row_indices.shape[-1]), ids)
    return call(LOOKUPS, Lookups(params.num_segments, data_rows), ids, row_indices)


@SPARSE_REDUCE.define_derivative
def _derivative(params: Reduce, inputs: Arrays, outputs: Arrays) -> Derivative:
    table, dense = inputs[0], REDUCE.derivative_at(params, inputs, outputs)
    length, *row_shape = table.shape
    gathered = SimpleNamespace(shape=(inputs[2].shape[-1], *row_shape), dtype=table.dtype)
    unfused = REDUCE.derivative_at(
        params._replace(order="unsorted"), (gathered, None, None, inputs[3]), outputs
    )
    # The weights of a plain sum get their gradient straight from the table. Other rules would cast
    # the table or count its rows, so they are given the gathered rows.
    reads_table = params.op == "sum" and outputs[0].dtype == table.dtype and not params.skip_nan

    def maps(call: Caller, *saved: Array) -> LinearMaps:
        data, ids, row_indices, weights, positions = saved
        segments, indices = find_lookups(call, params, ids, row_indices, length)
        if data is not None and not reads_table:
            data = SegmentSum.unsorted(call, row_indices, length).broadcast(data)
        linear = dict(unfused.maps(call, data, segments, None, weights, positions))
        if reads_table and weights is not None:
            linear[3] = dense.maps(call, *saved)[3]
        wrt_rows = linear[0]

        def adjoint(cotangent: Array) -> Array:
            values = wrt_rows.adjoint(cotangent)
            framework = framework_of(values)
            assert framework
            return framework.sparse_gradient(segments, indices, values, length)

        return linear | {0: LinearMap(lambda x: dense.maps(call, *saved)[0].apply(x), adjoint)}

    return Derivative(dense.residuals, maps)
