"""The tracer for tensors. Its programs serve autograd's reverse mode, and no other transform."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch.autograd import forward_ad

from shoal._core.arrays import Array, Spec, noncontiguous_strides
from shoal._core.dtypes import DType
from shoal._core.primitive import Primitive
from shoal._interop.eager import WrapperError
from shoal._interop.torch import gradients, modes
from shoal._interop.tracing.placeholder import Placeholder
from shoal._interop.tracing.tracer import Tracer
from shoal._runtime.native import c_function
from shoal._runtime.program import Program, Reference
from shoal._runtime.symbols import UntraceableError

_REQUIRES_GRAD = torch.Tensor.requires_grad.__get__  # type: ignore[attr-defined]
_FORWARD_LEVEL = partial(vars(forward_ad).get, "_current_level")


class TensorTracer(Tracer):
    def __init__(self, real: Any, device: str, program: Program) -> None:
        super().__init__(real, device, program)
        self._tracked: set[int] = set()  # the arrays that the call has made, and autograd follows

    def _ask(self, function: Callable[[Array], bool], array: Placeholder) -> bool:
        answer: bool = self.program.observe(function, array, example=array.example)
        return answer

    def _layout(self, array: Placeholder) -> tuple[Spec, bool]:
        """A negated view and autograd's stand-in for zeros do not hold their values in memory."""
        spec = array.spec._replace(strides=noncontiguous_strides(array.shape, array.strides))
        if array.address == 0 and spec.nbytes:
            if not self._ask(torch.Tensor._is_zerotensor, array):
                raise WrapperError(
                    f"a {type(array.example).__name__} has no memory of its own to read"
                )
            return spec, False
        return spec, not self._ask(torch.Tensor.is_neg, array)

    def _check_modes(self) -> None:
        observe = self.program.observe
        if (
            observe(torch._C._are_functorch_transforms_active)
            or observe(torch._C._is_tracing)
            or observe(torch._C._len_torch_dispatch_stack)
            or observe(_FORWARD_LEVEL) >= 0
            or (
                observe(torch._C._is_torch_function_mode_enabled)
                and observe(modes.in_dispatch_mode)
            )
        ):
            raise UntraceableError("a transform or a mode must see the call")

    def needs_autograd(self, array: Placeholder | None) -> bool:
        if array is None or not array.spec.dtype.is_float:
            return False
        if array.example is None:
            return id(array) in self._tracked
        return self._ask(_REQUIRES_GRAD, array) and self.program.observe(torch.is_grad_enabled)

    def is_plain_contiguous(self, array: Placeholder) -> bool:
        return self.is_contiguous(array) and not self.needs_autograd(array)

    def is_deterministic_enabled(self) -> bool:
        answer: bool = self.program.observe(torch._C._get_deterministic_algorithms)
        return answer

    def is_autocast_enabled(self, array: Placeholder) -> bool:
        answer: bool = self.program.observe(torch.is_autocast_enabled, self._device.split(":")[0])
        return answer

    def mark_written(self, array: Placeholder) -> None:
        self.python(torch._C._increment_version, (array,))

    def require_contiguous(self, array: Placeholder) -> Placeholder:
        self._check_modes()
        return super().require_contiguous(array)

    def derived(self, spec: Spec, function: Callable[..., Array], *args: Any) -> Placeholder:
        made = super().derived(spec, function, *args)
        if isinstance(args[0], Placeholder) and self.needs_autograd(args[0]):
            self._track(made)
        return made

    def cast(self, array: Placeholder, dtype: DType) -> Placeholder:
        """The adapter's own asks again what the program's guards have settled."""
        if dtype is array.spec.dtype:
            return array
        spec, own = Spec(array.shape, dtype), self.real.own_dtype(dtype)
        return self.derived(spec, torch.Tensor.type, self.require_contiguous(array), own)

    def contiguous(self, array: Placeholder) -> Placeholder:
        """Kernels read the copy, or write to it, so autograd must not follow it."""
        return Tracer.derived(self, array.spec, _dense_values, self.real, array)

    def apply(
        self, primitive: Primitive, params: Any, inputs: Sequence[Array], deterministic: bool
    ) -> Sequence[Array]:
        self._check_modes()
        specs = self.specs(inputs)
        varies = primitive.infer(params, *specs)[0].dtype.is_float
        tracked = [x if varies and self.needs_autograd(x) else None for x in inputs]
        if all(x is None for x in tracked):
            return self.execute(primitive, params, inputs, deterministic)
        params = primitive.params_for_grad(params, *specs)
        outputs = tuple(self.execute(primitive, params, inputs, deterministic))
        call = gradients.Call.of(primitive, params, deterministic, inputs, outputs)
        residuals = tuple(primitive.derivative_at(params, inputs, outputs).residuals)

        def replace(results: Reference) -> None:
            item = self.program.call(c_function("PyTuple_GetItem"), results.word, 0)
            outputs[0].word = item

        self.python(
            gradients.attach, (gradients.split(call), residuals, outputs), *tracked, then=replace
        )
        self._track(outputs[0])
        return outputs

    def apply_into(
        self,
        out: Array,
        primitive: Primitive,
        params: Any,
        inputs: Mapping[str, Array],
        deterministic: bool,
    ) -> None:
        self._check_modes()
        if any(map(self.needs_autograd, (out, *inputs.values()))):
            raise UntraceableError("autograd follows a copy into out")
        super().apply_into(out, primitive, params, inputs, deterministic)

    def _track(self, array: Placeholder) -> None:
        self._tracked.add(id(array))


def _dense_values(real: Any, array: Array) -> Array:
    return real.contiguous(array.detach())
