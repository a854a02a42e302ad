"""Lets code that is written for axis 0 run along another axis, without moving any data.

The body of a segment function gets `Moved` arrays, and an adapter that turns each primitive on them
into `TILED`. A derivative rule needs arrays that its framework can compute with, so it gets
transposed views, and a caller that does the same.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

from shoal import _interop
from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.derivative import Derivative, LinearMap, LinearMaps, zero_derivative
from shoal._core.primitive import PRIMITIVES, Call, Caller, Primitive
from shoal._interop.base import Framework
from shoal._ops.grouping.tiled import TILED, TILED_CONSTANT, Tiled, swapping
from shoal._ops.indexing.op import PUT, TAKE
from shoal._ops.linear import permute


class Moved:
    """Stands for an `array` of shape `[*outer, *leading, *inner]` with its leading axes first."""

    def __init__(self, array: Array, outer_axes: int, leading_axes: int = 1) -> None:
        self.array, self.outer_axes, self.leading_axes = array, outer_axes, leading_axes
        self.ndim, self.dtype = array.ndim, array.dtype
        self.order = swapping(array.ndim, outer_axes, leading_axes)
        self.shape = tuple(array.shape[axis] for axis in self.order)

    def view(self) -> Array:
        return permute(self.array, self.order)

    def __getitem__(self, index: Any) -> Array:
        return self.view()[index]


def _framework_of(array: Array) -> Framework:
    return cast(Framework, _interop.framework_of(array))


def _stored(array: Array) -> Array:
    return array.array if type(array) is Moved else array


def _viewed(array: Array) -> Array:
    return array.view() if type(array) is Moved else array


def as_arrays(names: Sequence[str], *operands: Any) -> tuple[Framework, Arrays]:
    """Do what `_interop.as_arrays` does, for operands of which the first may be `Moved`."""
    if type(data := operands[0]) is not Moved:
        return _interop.as_arrays(names, *operands)
    framework, arrays = _interop.as_arrays(names, *map(_stored, operands))
    arrays = [x if type(x) is Moved else array for x, array in zip(operands, arrays, strict=True)]
    return cast(Framework, _MovedFramework(framework, _Columns.of(data))), arrays


class _Columns:
    """The axes of the data that the ids do not label: `outer` ones, and then the inner ones."""

    def __init__(self, outer: tuple[int, ...], rank: int) -> None:
        self._outer, self._rank = outer, rank

    @classmethod
    def of(cls, data: Moved) -> "_Columns":
        outer = tuple(data.array.shape[: data.outer_axes])
        return cls(outer, data.ndim - data.leading_axes)

    def apply(self, call: Call, primitive: Primitive, params: Any, inputs: Arrays) -> Arrays | None:
        """Return the `Moved` outputs of a primitive, or None if it cannot run in tiles."""
        if (tiled := self._tiled(primitive, params, inputs)) is None:
            return None
        wrapper = TILED_CONSTANT if primitive.derivative is zero_derivative else TILED
        outputs = call(wrapper, tiled, *map(self.outer_first, inputs, tiled.leading))
        return [Moved(x, len(self._outer), tiled.output_leading) for x in outputs]

    def outer_first(self, array: Array, leading_axes: int) -> Array:
        if not leading_axes or type(array) is Moved:
            return _stored(array)
        return permute(array, swapping(array.ndim, leading_axes, len(self._outer)))

    def _tiled(self, primitive: Primitive, params: Any, inputs: Arrays) -> Tiled | None:
        """A primitive whose `vmap` only adds columns treats each column on its own."""
        axes: Any = primitive.batch_axes
        axes, output_axis = axes(params) if callable(axes) else axes, primitive.output_batch_axis
        if primitive in (TAKE, PUT) and inputs[1].ndim == 1:  # These then copy whole rows.
            axes, output_axis = (1, None), 1
        leading = tuple(
            0 if x is None or axis is None or x.ndim == 1 else self._leading_axes(x.shape, axis)
            for x, axis in zip(inputs, axes, strict=True)
        )
        if not leading[0] or None in leading or primitive.decomposition or primitive.in_place:
            return None
        specs = [x if x is None else spec_of(x) for x in inputs]
        outputs = primitive.infer(primitive.params_for_grad(params, *specs), *specs)
        counts = {self._leading_axes(each.shape, output_axis) for each in outputs}
        if len(counts) > 1 or None in counts:
            return None
        slice_rank = inputs[0].ndim - len(self._outer)
        return Tiled(primitive.name, params, leading, counts.pop(), slice_rank)

    def _leading_axes(self, shape: Sequence[int], batch_axis: Any) -> int | None:
        """Return the number of axes before an operand's outer axes, or None if it lacks those."""
        count = 1 if batch_axis == 1 else len(shape) - self._rank if batch_axis == -1 else 0
        has_outer = count > 0 and tuple(shape[count : count + len(self._outer)]) == self._outer
        return count if has_outer else None


def spec_of(array: Array, argument: str = "an input") -> Spec:
    stored = _stored(array)
    spec = _framework_of(stored).spec(stored, argument)
    return spec if stored is array else Spec(array.shape, spec.dtype)


class _MovedFramework:
    """A framework's adapter that also takes `Moved` arrays."""

    def __init__(self, framework: Framework, columns: _Columns) -> None:
        self._framework, self._columns = framework, columns

    def __getattr__(self, name: str) -> Any:
        if not callable(member := getattr(self._framework, name)):
            return member
        return lambda *args: member(*map(_viewed, args))

    spec = staticmethod(spec_of)
    specs = Framework.specs

    def device(self, array: Array) -> str:
        return self._framework.device(_stored(array))

    def cast(self, array: Array, dtype: Any) -> Array:
        return _like(array, self._framework.cast(_stored(array), dtype))

    def to_supported_dtype(self, array: Array) -> Array:
        return _like(array, self._framework.to_supported_dtype(_stored(array)))

    def apply(
        self, primitive: Primitive, params: Any, inputs: Arrays, deterministic: bool
    ) -> Arrays:
        def call(primitive: Primitive, params: Any, *inputs: Array) -> Arrays:
            return self._framework.apply(primitive, params, inputs, deterministic)

        has_moved = any(type(x) is Moved for x in inputs)
        outputs = self._columns.apply(call, primitive, params, inputs) if has_moved else None
        return outputs or call(primitive, params, *map(_viewed, inputs))


def _like(array: Array, stored: Array) -> Array:
    return Moved(stored, array.outer_axes, array.leading_axes) if type(array) is Moved else stored


class _ViewCaller:
    """The `Caller` of a rule whose arrays are transposed views."""

    def __init__(self, call: Caller, columns: _Columns) -> None:
        self._call, self._columns = call, columns
        self._views: dict[int, tuple[Array, Moved]] = {}  # by the id of each view

    def __getattr__(self, name: str) -> Any:
        return getattr(self._call, name)

    def view(self, array: Array) -> Array:
        if type(array) is not Moved:
            return array
        view = array.view()
        self._views[id(view)] = view, array
        return view

    def moved(self, array: Array) -> Array:
        """Return the `Moved` array that a view was made from, or else the array itself."""
        return self._views.get(id(array), (None, array))[1]

    def __call__(self, primitive: Primitive, params: Any, *inputs: Array) -> Arrays:
        outputs = self._columns.apply(self._call, primitive, params, list(map(self.moved, inputs)))
        return list(map(self.view, outputs)) if outputs else self._call(primitive, params, *inputs)


@TILED.define_derivative
def _derivative(tiled: Tiled, inputs: Arrays, outputs: Arrays) -> Derivative:
    outer_axes, output_leading = len(tiled.outer_shape(inputs[0])), tiled.output_leading

    def moved(array: Array, leading_axes: int) -> Array:
        return Moved(array, outer_axes, leading_axes) if leading_axes else array

    columns = _Columns.of(moved(inputs[0], tiled.leading[0]))
    residuals, own_maps = PRIMITIVES[tiled.primitive].derivative_at(
        tiled.params,
        list(map(moved, inputs, tiled.leading)),
        [moved(x, output_leading) for x in outputs],
    )
    leading = [x.leading_axes if type(x) is Moved else 0 for x in residuals]

    def maps(call: Caller, *saved: Array) -> LinearMaps:
        views = _ViewCaller(call, columns)

        def run(function: Callable[[Array], Array], before: int, after: int, x: Array) -> Array:
            result = function(views.view(moved(x, before)))
            return columns.outer_first(views.moved(result), after)

        own = own_maps(views, *map(views.view, map(moved, saved, leading)))
        return {
            at: LinearMap(
                functools.partial(run, linear.apply, tiled.leading[at], output_leading),
                functools.partial(run, linear.adjoint, output_leading, tiled.leading[at]),
            )
            for at, linear in own.items()
        }

    return Derivative(tuple(map(_stored, residuals)), maps)
