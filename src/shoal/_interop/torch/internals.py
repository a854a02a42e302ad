"""Every use of PyTorch's private API, so that a new release needs checking in only one place.

Some names have public wrappers. They are bound here because every run of a program calls them, and
a wrapper would add a Python frame. Importing this module does not import Dynamo.

Only one private name is elsewhere: `tracing/function.py` asks whether `torch._dynamo` is imported.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._C import _functorch
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad
from torch.nested._internal import nested_tensor
from torch.utils import _python_dispatch, _pytree

from shoal._core.arrays import Array, Arrays
from shoal._core.errors import UnsupportedError
from shoal._core.symbolic import INTEGER_READERS, RUNTIME_ASSERTS

# The state of the current thread.
are_transforms_active = torch._C._are_functorch_transforms_active
is_jit_tracing = torch._C._is_tracing
num_dispatch_modes = torch._C._len_torch_dispatch_stack
is_function_mode_enabled = torch._C._is_torch_function_mode_enabled
is_deterministic_enabled = torch._C._get_deterministic_algorithms
forward_ad_level = functools.partial(vars(forward_ad).__getitem__, "_current_level")  # -1 if off

# Context managers.
disable_autocast = torch._C._DisableAutocast
disable_dispatch_modes = _python_dispatch._disable_current_modes
disable_subclass_functions = torch._C.DisableTorchFunctionSubclass
set_forward_ad_enabled = forward_ad._set_fwd_grad_enabled
below_autograd = torch._C._AutoDispatchBelowAutograd
KEYS_BELOW_AUTOGRAD = torch._C._after_autograd_keyset
KEY_ABOVE_TRANSFORMS = "FuncTorchDynamicLayerFrontMode"  # it precedes every one of `torch.func`

NestedTensor = nested_tensor.NestedTensor  # the class of the jagged layout
is_zero_tensor = torch.Tensor._is_zerotensor  # autograd's stand-in for zeros, which has no memory
check: Any = torch._check  # a condition on sizes, which a graph asserts if it depends on data
increment_versions = torch._C._increment_version
tree_flatten, tree_unflatten = _pytree.tree_flatten, _pytree.tree_unflatten
register_namedtuple = _pytree._register_namedtuple

# Inductor's allocators. They skip the dispatcher, and use the current device.
_guards: Any = torch._C._dynamo.guards
empty_strided_cpu, empty_strided_cuda = _guards._empty_strided_cpu, _guards._empty_strided_cuda

_PLAIN = torch.Tensor, torch.nn.Parameter, FakeTensor, FunctionalTensor
_PRE_DISPATCH = torch._C.DispatchKey.PreDispatch  # its modes are on a stack of their own
_FAKE, _PROXY = torch._C._TorchDispatchModeKey.FAKE, torch._C._TorchDispatchModeKey.PROXY
_is_key_included = torch._C._dispatch_tls_is_dispatch_key_included
_is_legacy_batched = _functorch.is_legacy_batchedtensor


def _expect_true(condition: Any) -> bool:
    """An exported program asserts a bound that the example meets, since a guard fails the export.

    An equality stays a guard, which tells PyTorch that two sizes are one.
    """
    node = condition.node
    is_bound = torch.compiler.is_exporting() and not node.expr.is_Equality
    if is_bound and node.hint is not False and node.expr.free_symbols & _backed(node.shape_env):
        if not node.statically_known_true("", 0):
            message = f"shoal: the exported program needs sizes for which {node.expr}"
            with node.shape_env.suppress_guards():
                torch.ops.aten._assert_scalar.default(condition, message)
        return True
    return bool(node.expect_true("", 0))


def _backed(shape_env: Any) -> set[Any]:
    return {symbol for symbol in shape_env.var_to_range if not shape_env.is_unbacked_symint(symbol)}


def _read_integer(value: Any) -> Any:
    """An exported program reads a size that is a tensor, such as `ids.max() + 1`, in each run."""
    if not (torch.compiler.is_exporting() and isinstance(value, torch.Tensor) and not value.ndim):
        return None
    return None if value.is_floating_point() or value.is_complex() else value.long().item()


RUNTIME_ASSERTS[torch.SymBool] = _expect_true
INTEGER_READERS.append(_read_integer)


def needs_autograd(inputs: Arrays) -> bool:
    """Return whether autograd or a transform may have to see a call on these inputs."""
    # A tensor has no flag that shows a tangent, so any level of forward mode counts.
    if forward_ad._current_level >= 0 or are_transforms_active():
        return True
    for array in inputs:
        if array is None:
            continue
        if (array.requires_grad and torch.is_grad_enabled()) or _is_legacy_batched(array):
            return True
    return False


def _active_transforms() -> set[Any]:
    return {each.key() for each in _functorch.get_interpreter_stack() or ()}


def is_only_mapped() -> bool:
    """Return whether a `vmap` is running, and nothing that could take a derivative."""
    if torch.is_grad_enabled() or forward_ad._current_level >= 0:
        return False
    return _active_transforms() == {_functorch.TransformType.Vmap}


def may_need_grad(array: Array) -> bool:
    """Return whether a tensor needs a gradient, or may in a run of the program being exported."""
    return bool(
        array.requires_grad or (torch.compiler.is_exporting() and array.is_floating_point())
    )


def in_dispatch_mode() -> bool:
    """Return whether a dispatch mode must see a call as an operator. Refuse `torch.jit.trace`."""
    if is_jit_tracing():
        raise UnsupportedError(
            "torch.jit.trace would record the allocation but not the kernel; use torch.compile"
        )
    return bool(num_dispatch_modes()) or _is_key_included(_PRE_DISPATCH)


def is_traced_above_autograd() -> bool:
    """Return whether a tracer, such as that of `torch.export`, records calls before autograd does.

    It would record only the forward pass of an `autograd.Function`, but an operator has a gradient.
    It records a `vmap` and forward mode as calls of their own, which apply to the operator later.
    """
    if not _is_key_included(_PRE_DISPATCH):
        return False
    if _functorch.TransformType.Grad in _active_transforms():
        raise UnsupportedError(
            "PyTorch would record the results of torch.func.grad, vjp or jacrev as constants; "
            "trace the function with make_fx first, and export that graph"
        )
    return True


def in_fake_mode() -> bool:
    return torch._C._get_dispatch_mode(_FAKE) is not None


def in_tracing_mode() -> bool:
    """Return whether tensors have no values, or a value that is read would be baked in a graph."""
    if _is_key_included(_PRE_DISPATCH):
        return True
    return bool(num_dispatch_modes()) and (
        in_fake_mode() or torch._C._get_dispatch_mode(_PROXY) is not None
    )


def raw_stream_getter(ordinal: int) -> Callable[[], int]:
    """Bypass `torch.cuda.current_stream`, which takes as long as a kernel launch."""
    return functools.partial(torch._C._cuda_getCurrentRawStream, ordinal)


def storage_id(array: Array) -> int | None:
    """Identify a tensor's current storage. Functionalization replaces a storage that is written."""
    if isinstance(array, FunctionalTensor):
        array = array.from_functional()
    return array.untyped_storage()._cdata if torch._C._has_storage(array) else None


def is_plain(value: Any) -> bool:
    """Return whether it is a tensor of no user's subclass. It may be one that stands for such."""
    return type(value) in _PLAIN


def is_nested(array: Array) -> bool:
    """Test the class first, because reading an attribute of a jagged tensor is slow."""
    return type(array) is NestedTensor or array.is_nested


def ragged_axis(jagged: Array) -> int:
    axis: int = jagged._ragged_idx
    return axis


def cached_max_length(jagged: Array) -> int | None:
    length: int | None = jagged._maybe_max_seqlen
    return length


def jagged_values(jagged: Array) -> Array:
    """Return the values of a jagged tensor, unseen by autograd and by dispatch modes."""
    values = jagged._values
    return values.detach() if values.requires_grad else values


def jagged_like(values: Array, jagged: Array) -> Array:
    """Undo `jagged_values`, for other values."""
    return NestedTensor(values, jagged.offsets(), _metadata_cache=jagged._metadata_cache)


def view_like_jagged(values: Array, jagged: Array) -> Array:
    """Like `jagged_like`, but differentiable. The public function refuses to be traced by FX."""
    cached = jagged._min_seqlen_tensor, jagged._max_seqlen_tensor
    dummy = nested_tensor._nt_view_dummy()
    return torch._nested_view_from_jagged(values, jagged.offsets(), dummy, None, 1, *cached)


def symbol_hint(symbol: Any) -> Any:
    """Return a symbol's value in the call that is traced, or None if it depends on data."""
    return symbol.node.hint


def register_pytree(cls: type, flatten: Any, unflatten: Any, name: str) -> None:
    """Register a class whose leaves are known by position, and which is stored as `name`."""

    def flatten_with_keys(value: Any) -> tuple[list[Any], Any]:
        leaves, context = flatten(value)
        return [(_pytree.SequenceKey(at), leaf) for at, leaf in enumerate(leaves)], context

    _pytree.register_pytree_node(
        cls, flatten, unflatten, serialized_type_name=name, flatten_with_keys_fn=flatten_with_keys
    )


def allow_unused_symbols() -> None:
    """Let a node of Dynamo's graph read a size from data that no shape of its results shows."""
    shape_env = torch._C._get_dispatch_mode(_FAKE).shape_env
    shape_env.ignorable_fresh_unbacked_symbols.extend(shape_env.pending_fresh_unbacked_symbols)


def graph_break(message: str) -> Exception:
    """Return the exception that makes Dynamo end its graph and run the call eagerly."""
    from torch._dynamo.exc import Unsupported

    return Unsupported(message)


def direct_apply(function: type[torch.autograd.Function]) -> Any:
    """Return the C++ `apply` of a function. The Python one only adds slow support of transforms."""
    return super(torch.autograd.Function, function).apply  # type: ignore[misc]


def bind_backward(function: Any) -> None:
    """Make the engine call a function's `backward` directly, without a lookup in Python."""
    function._backward_cls.apply = function.backward


def unwrap_dead(inputs: Arrays) -> tuple[Array, ...]:
    """Unwrap tensors that outlive their transform, as those that `torch.func.vjp` saves do."""
    return tuple([_functorch.unwrap_if_dead(x) if torch.is_tensor(x) else x for x in inputs])


def unwrap_unless_batched(array: Array) -> Array | None:
    """Remove the wrappers of `torch.func`, or return None if one belongs to `vmap`."""
    while _functorch.is_functorch_wrapped_tensor(array):
        if _functorch.is_batchedtensor(array):
            return None
        array = _functorch.get_unwrapped(array)
    return array


def call_with_legacy_vmap(function: Callable[..., Any], *args: Any) -> Any:
    """Return `function(*args)`, and hand each level of PyTorch's legacy vmap to `torch.vmap`.

    The legacy vmap serves `is_grads_batched` and `vectorize`. It ignores a function's own batching
    rule, and has none for many of PyTorch's operations.
    """
    for each in args:
        if type(each) is torch.Tensor and _is_legacy_batched(each):
            break
    else:
        return function(*args)
    levels = [_legacy_level(x) if isinstance(x, torch.Tensor) else 0 for x in args]
    level = max(levels)
    dims = tuple(0 if each == level else None for each in levels)
    stacks = [
        x if dim is None else torch._remove_batch_dim(x, level, 1, dim)
        for x, dim in zip(args, dims, strict=True)
    ]
    results = call_with_legacy_vmap(torch.vmap(function, dims), *stacks)
    # Forward mode needs the batch dimension to come first in memory.
    return _pytree.tree_map(lambda x: torch._add_batch_dim(x.contiguous(), 0, level), results)


def _legacy_level(array: Array) -> int:
    """Return the innermost level that maps a tensor, or 0. PyTorch has no accessor for it."""
    level = 0
    while _is_legacy_batched(array):
        array = torch._remove_batch_dim(array, level := level + 1, 1, 0)
    return level
