"""The templates of the plans that scatter and gather. Their operands may have any strides."""

from collections.abc import Iterator

from shoal._core.arrays import Array, Spec, noncontiguous_strides
from shoal._core.dtypes import INT32, DType
from shoal._core.primitive import Call
from shoal._core.sizes import as_axis
from shoal._ops.scatter.op import GATHER, SCATTER, Gather, Scatter, move_axis
from shoal._ops.segment.op import check_same_dtype
from shoal._plans.fields import Args, Axis, Descriptor, DTypeLike, Shape, parameter, reads, writes
from shoal._plans.plan import ArgsT, Arrays, DescriptorT, Example, Layout, Plan


class _AlongAxisPlan(Plan[DescriptorT, ArgsT]):
    _category = "indexing"
    _accepts_strides = True
    _values: str  # The operand that has the shape of `index`.
    _indexed: str  # The operand that `index` points into.

    def _sizes(self) -> tuple[Shape, int, int]:
        """Return the shape of `index`, the axis as a negative number, and the indexed size."""
        shape, axis, size, *_ = vars(self._descriptor).values()
        return shape, axis % len(shape) - len(shape), size

    def _input_specs(self, index: DType) -> dict[str, Spec]:
        # The output is listed too, because the choice of kernel depends on its strides.
        shape, axis, size = self._sizes()
        return {
            self._values: Spec(shape, self._element),
            "index": Spec(shape, index),
            self._indexed: Spec((*shape[:axis], size, *shape[axis:][1:]), self._element),
        }

    def _strided_layouts(self) -> Iterator[Layout]:
        specs, (shape, axis, _) = self._input_specs(INT32), self._sizes()
        gaps = {name: [2 * step for step in spec.full_strides] for name, spec in specs.items()}
        broadcast = [int(at == axis) for at in range(-len(shape), 0)]
        axis_outermost = {}
        for name, spec in specs.items():
            contiguous = Spec(move_axis(spec, axis, 0).shape, spec.dtype)
            axis_outermost[name] = move_axis(contiguous, -len(shape), axis).full_strides
        for layout in (
            gaps,  # Gaps between the elements, with a full index.
            gaps | {"index": [2 * step for step in broadcast]},  # The same, with a broadcast one.
            axis_outermost | {"index": broadcast},  # Each index moves a whole contiguous row.
        ):
            strides = {x: noncontiguous_strides(specs[x].shape, layout[x]) for x in specs}
            yield tuple((name, each) for name, each in strides.items() if each)


class ScatterAddDescriptor(Descriptor):
    upd_shape: Shape = parameter("The shape of `updates` and `index`.")
    scatter_dim: Axis = parameter("The axis along which `index` points.")
    out_dim_size: int = parameter("The size of `out` along that axis.")
    element: DTypeLike = "float32"

    def _check(self) -> None:
        as_axis(self.scatter_dim, self.upd_shape, "scatter_dim")


class ScatterAddArgs(Args):
    updates: Array = reads("upd_shape", "The values to add.")
    index: Array = reads("upd_shape", "Positions in `out`. Any out of range are skipped.", "index")
    out: Array = writes("upd_shape with out_dim_size on the axis", "The updates are added to it.")


class ScatterAddPlan(_AlongAxisPlan[ScatterAddDescriptor, ScatterAddArgs]):
    """Add values to an array at given positions, as `shoal.scatter_add` does, but in place.

    The arrays may have any strides. The workspace and the guarantee hold for all of them, and `sku`
    names the kernels for C-contiguous arrays. If the index is always broadcast along rows,
    `UnsortedSegmentSumPlan` may need far less workspace.
    """

    _values, _indexed = "updates", "out"
    _example = Example(
        ScatterAddDescriptor((3,), 0, 2), updates=[1.0, 2.0, 4.0], index=[1, 0, 1], out=[2.0, 5.0]
    )

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        out, params = inputs["out"], Scatter(self._sizes()[1])
        check_same_dtype(out.spec, "sum", "element")
        return {"out": call(SCATTER, params, out, inputs["index"], inputs["updates"])[0]}


class GatherDescriptor(Descriptor):
    out_shape: Shape = parameter("The shape of `out` and `index`.")
    gather_dim: Axis = parameter("The axis along which `index` points.")
    src_dim_size: int = parameter("The size of `src` along that axis.")
    element: DTypeLike = "float32"

    def _check(self) -> None:
        as_axis(self.gather_dim, self.out_shape, "gather_dim")


class GatherArgs(Args):
    src: Array = reads("out_shape with src_dim_size on the axis", "The array to read from.")
    index: Array = reads("out_shape", "Positions in `src`. Any out of range read 0.", "index")
    out: Array = writes("out_shape", "The gathered elements.")


class GatherPlan(_AlongAxisPlan[GatherDescriptor, GatherArgs]):
    """Read the elements of an array at given positions, as `shoal.gather` does.

    The arrays may have any strides. `sku` names the kernels for C-contiguous arrays.
    """

    _values, _indexed = "out", "src"
    _example = Example(GatherDescriptor((2,), 0, 2), src=[5.0, 7.0], index=[1, 0], out=[7.0, 5.0])

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        params = Gather(self._sizes()[1], inputs["out"].spec.strides)
        return {"out": call(GATHER, params, inputs["src"], inputs["index"])[0]}
