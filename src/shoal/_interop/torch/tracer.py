"""The tracer for tensors. Its programs support autograd's reverse mode, and no other transform."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

import torch

from shoal._core.arrays import Array, Arrays, Spec, noncontiguous_strides
from shoal._core.derivative import zero_derivative
from shoal._core.dtypes import DType
from shoal._core.primitive import Primitive, PrimitiveCall
from shoal._interop.torch import backward, internals, sparse
from shoal._interop.tracing.eager import EagerFramework, NoStorageError
from shoal._interop.tracing.placeholder import Placeholder
from shoal._interop.tracing.tracer import Tracer
from shoal._runtime.devices import is_cpu_backend
from shoal._runtime.native import c_function
from shoal._runtime.program import Program, Reference
from shoal._runtime.symbols import UntraceableError

_requires_grad, _is_leaf = attrgetter("requires_grad"), attrgetter("is_leaf")


class TensorTracer(Tracer):
    """Each query of PyTorch's state goes through `Program.observe`, which guards on the answer."""

    def __init__(self, eager: EagerFramework, device: str, program: Program) -> None:
        super().__init__(eager, device, program)
        self._requiring_grad: set[int] = set()  # the ids of intermediates that autograd tracks

    def _observe(self, function: Callable[[Array], bool], array: Placeholder) -> bool:
        return bool(self.program.observe(function, array, example=array.example))

    def _layout(self, array: Placeholder) -> tuple[Spec, bool]:
        spec = array.spec._replace(strides=noncontiguous_strides(array.shape, array.strides))
        # A zero tensor and a lazily negated view do not hold their values in memory.
        if array.address == 0 and spec.nbytes:
            if not self._observe(internals.is_zero_tensor, array):
                name = type(array.example).__name__
                raise NoStorageError(f"a {name} has no memory of its own to read")
            return spec, False
        return spec, not self._observe(torch.Tensor.is_neg, array)

    def _queue(self) -> Any:
        queue = super()._queue()
        if is_cpu_backend(self._device) and torch.backends.openmp.is_available():
            queue.borrow_team(torch.get_num_threads)
        return queue

    def _require_no_modes(self) -> None:
        observe = self.program.observe
        if (
            observe(internals.are_transforms_active)
            or observe(internals.is_jit_tracing)
            or observe(internals.num_dispatch_modes)
            or observe(internals.forward_ad_level) >= 0
            # Pre-dispatch tracing always has a function mode, so most calls skip the Python check.
            or (observe(internals.is_function_mode_enabled) and observe(internals.in_dispatch_mode))
        ):
            raise UntraceableError("a transform or a mode must see the call")

    def _needs_autograd(self, array: Placeholder | None) -> bool:
        if array is None or not array.spec.dtype.is_float:
            return False
        if array.example is None:
            return id(array) in self._requiring_grad
        return self._observe(_requires_grad, array) and self.program.observe(torch.is_grad_enabled)

    def is_plain_contiguous(self, array: Placeholder) -> bool:
        return self.is_contiguous(array) and not self._needs_autograd(array)

    def is_deterministic_enabled(self) -> bool:
        return bool(self.program.observe(internals.is_deterministic_enabled))

    def is_autocast_enabled(self, array: Placeholder) -> bool:
        return bool(self.program.observe(torch.is_autocast_enabled, self._device.split(":")[0]))

    def needs_sparse_grad(self, table: Placeholder) -> bool:
        self._require_no_modes()
        if (needed := self._needs_autograd(table)) and not self._observe(_is_leaf, table):
            raise UntraceableError("the eager adapter refuses this table")
        return needed

    def sparse_gradient(self, segments: Array, indices: Array, values: Array, length: int) -> Array:
        """The result may only be returned, because no kernel can read it."""
        spec = Spec((length, *values.shape[1:]), values.spec.dtype)
        return self.record_array(spec, sparse.sparse_gradient, segments, indices, values, length)

    def mark_written(self, array: Placeholder) -> None:
        self.record_call(internals.increment_versions, (array,))

    def require_contiguous(self, array: Placeholder) -> Placeholder:
        self._require_no_modes()
        return super().require_contiguous(array)

    def record_array(self, spec: Spec, function: Callable[..., Array], *args: Any) -> Placeholder:
        result = super().record_array(spec, function, *args)
        if isinstance(args[0], Placeholder) and self._needs_autograd(args[0]):
            self._requiring_grad.add(id(result))
        return result

    def _cast_function(self, dtype: DType) -> tuple[Callable[..., Array], Any]:
        """Skip the adapter's `cast`, which would repeat checks that the guards have made."""
        return torch.Tensor.type, self.eager.native_dtype(dtype)

    def contiguous(self, array: Placeholder) -> Placeholder:
        """Only kernels read or write the copy, so autograd must not track it."""
        return super().record_array(array.spec, _detached_contiguous, self.eager, array)

    def apply(
        self, primitive: Primitive, params: Any, inputs: Arrays, deterministic: bool
    ) -> Arrays:
        self._require_no_modes()
        specs = self.specs(inputs)
        is_float = primitive.infer(params, *specs)[0].dtype.is_float
        is_differentiable = is_float and primitive.derivative is not zero_derivative
        tracked = [x if is_differentiable and self._needs_autograd(x) else None for x in inputs]
        if all(x is None for x in tracked):
            return super().apply(primitive, params, inputs, deterministic)
        if primitive.decomposition and not primitive.fused_vjp:
            raise UntraceableError("PyTorch must differentiate a decomposition")

        # Launch the kernels first, and then attach an autograd node to their outputs.
        call = PrimitiveCall(primitive, primitive.params_for_grad(params, *specs), deterministic)
        outputs = tuple(self.execute(call, inputs))
        saved = backward.SavedCall.of(call, inputs, outputs)
        residuals = tuple(primitive.derivative_at(call.params, inputs, outputs).residuals)

        def rebind(results: Reference) -> None:
            outputs[0].word = self.program.call(c_function("PyTuple_GetItem"), results.word, 0)

        computed = backward.split_sizes(saved), residuals, outputs
        self.record_call(backward.attach_grad_fn, computed, *tracked, then=rebind)
        self._requiring_grad.add(id(outputs[0]))
        return outputs

    def apply_into(self, out: Array, call: PrimitiveCall, inputs: Mapping[str, Array]) -> None:
        self._require_no_modes()
        if any(map(self._needs_autograd, (out, *inputs.values()))):
            raise UntraceableError("autograd must track a copy into out")
        super().apply_into(out, call, inputs)


def _detached_contiguous(eager: EagerFramework, array: Array) -> Array:
    return eager.contiguous(array.detach())
