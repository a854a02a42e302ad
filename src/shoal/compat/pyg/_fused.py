"""The base of the fused layers. It decides whether a call is fused or runs PyG's own `forward`."""

import inspect
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch_geometric import EdgeIndex, nn
from torch_geometric.typing import SparseTensor

from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._interop.torch.internals import is_plain
from shoal.compat.pyg._aggregation import Aggregation
from shoal.compat.pyg._cache import graph_of
from shoal.compat.pyg._convert_modules import replace_modules
from shoal.compat.pyg._graph import Graph, Size, as_tensor
from shoal.compat.pyg._modules import as_pyg, has_hooks, is_ours
from shoal.compat.pyg._reductions import FUSED
from shoal.compat.pyg.aggr import SUBCLASSES

Features = Tensor | tuple[Tensor, Tensor | None]
OptionalSize = tuple[int | None, int | None] | None

_STEPS = "message", "aggregate", "update", "edge_update", "message_and_aggregate"
_GENERATED_STEPS = "propagate", "edge_updater"
_FLOATS = torch.float32, torch.bfloat16, torch.float16, torch.float64
_REDUCTIONS = {
    nn.SumAggregation: "sum",
    nn.MeanAggregation: "mean",
    nn.MaxAggregation: "max",
    nn.MinAggregation: "min",
    nn.MulAggregation: "prod",
}
_REDUCTIONS |= {SUBCLASSES[kind]: name for kind, name in _REDUCTIONS.items()}


class FusedLayer(nn.MessagePassing):
    """Comes before PyG's layer among the bases of each fused layer."""

    _pyg_class: ClassVar[Any]
    _overrides_steps: ClassVar[bool]
    # `convert` sets this. The layer then also keeps PyG's behaviour where shoal's would differ.
    _is_converted = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        base = cls._pyg_class = cls.__mro__[cls.__mro__.index(FusedLayer) + 1]
        cls._overrides_steps = any(
            getattr(cls, step) is not getattr(base, step) for step in _STEPS
        ) or not all(_is_from_pyg(getattr(cls, step)) for step in _GENERATED_STEPS)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.aggr_module is not None and not self._fuses_aggregation():
            replace_modules(self.aggr_module)

    def _obstacle(self) -> str | None:
        """Return why this layer cannot be fused at present, whatever its inputs are."""
        if (
            self._propagate_forward_pre_hooks
            or self._propagate_forward_hooks
            or self._message_forward_pre_hooks
            or self._message_forward_hooks
            or self._aggregate_forward_pre_hooks
            or self._aggregate_forward_hooks
            or self._message_and_aggregate_forward_pre_hooks
            or self._message_and_aggregate_forward_hooks
            or self._edge_update_forward_pre_hooks
            or self._edge_update_forward_hooks
        ):
            return "it has hooks on message passing"
        if self._explain:
            return "explain is set"
        if self._decomposed_layers != 1:
            return "decomposed_layers is set"
        if self._overrides_steps or self._has_patched_steps():
            return "it has its own steps of message passing"
        return None if self._fuses_aggregation() else "its aggregation has no fused form"

    def _has_patched_steps(self) -> bool:
        own = self.__dict__
        for step in _STEPS:
            if step in own:
                return True
        if "propagate" not in own and "edge_updater" not in own:
            return False
        return any(step in own and not _is_from_pyg(own[step]) for step in _GENERATED_STEPS)

    def _fuses_aggregation(self) -> bool:
        return reduction_of(self._modules.get("aggr_module")) == "sum"

    def _can_fuse(self, x: Any, edge_index: Any) -> bool:
        """Return whether to fuse a call. Invalid operands are left for the fused path to name."""
        is_pair = isinstance(x, (tuple, list))
        features = x[0] if is_pair else x
        if self._is_converted and (
            not is_plain(features) or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        ):
            return False
        if isinstance(features, Tensor) and not (
            features.dtype in _FLOATS
            and (
                features.is_cpu or features.is_meta or (features.is_cuda and not torch.version.hip)
            )
        ):
            return False
        if isinstance(edge_index, Tensor):
            # PyG takes a missing number of targets from an `EdgeIndex`.
            lacks_targets = is_pair and x[1] is None and isinstance(edge_index, EdgeIndex)
            if lacks_targets or edge_index.layout is not torch.strided:
                return False
        elif isinstance(edge_index, (SparseTensor, torch.fx.Proxy)):
            return False
        return not (is_pair and self.flow == "target_to_source") and self._obstacle() is None

    def _size(self, x: Features, edge_index: Tensor | Graph, size: Any = None) -> Size:
        """Return the numbers of sources and targets, from `x` and from `size`, which must agree."""
        name, axis = type(self).__name__, self.node_dim
        neighbors, roots = as_pair(x)
        sources = as_tensor(neighbors, f"{name}: x").shape[axis]
        targets = None if roots is None else as_tensor(roots, f"{name}: x").shape[axis]
        if size is not None:
            if not hasattr(size, "__len__") or len(size) != 2:
                raise UnsupportedError(
                    f"{name}: size is {size!r}; it must be the numbers of sources and of targets"
                )
            for given, found, kind in (size[0], sources, "sources"), (size[1], targets, "targets"):
                if given is not None and found is not None and given != found:
                    raise InvalidProblemError(f"{name}: size is {size}, but x has {found} {kind}")
            if targets is None:  # It may be a tensor, such as `index.max() + 1`.
                targets = int(size[1]) if isinstance(size[1], Tensor) else size[1]
        if targets is None:
            targets = edge_index.size[1] if isinstance(edge_index, Graph) else sources
        return sources, targets

    def _graph(
        self, edge_index: Tensor | Graph, size: Size, cacheable: bool, loops: int | None = None
    ) -> Graph:
        """Return the sorted edges, with `loops` as in `Graph._of`."""
        if not isinstance(edge_index, Graph):
            return graph_of(edge_index, size, self.flow == "target_to_source", cacheable, loops)
        self._check_graph(edge_index, size)
        if loops is None:
            return edge_index
        if cacheable:
            return edge_index._cached(Graph._with_loops, loops)
        return edge_index._with_loops(loops)

    def _check_graph(self, graph: Graph, size: Size) -> None:
        if self.flow == "target_to_source":
            raise InvalidProblemError(
                f"{type(self).__name__}: flow is 'target_to_source', but a Graph runs from source "
                "to target; leave flow out, and build the Graph of flipped edges"
            )
        if graph.size != size:
            raise InvalidProblemError(
                f"{type(self).__name__}: edge_index is a Graph of size {graph.size}; it must "
                f"have {size[0]} sources and {size[1]} targets"
            )

    def _for_pyg(self, x: Features, edge_index: Any, size: Any = None) -> tuple[Any, Any]:
        """Return `edge_index` and `size` in the form that PyG takes."""
        if not isinstance(edge_index, Graph):
            return edge_index, size
        self._check_graph(edge_index, size := self._size(x, edge_index, size))
        edge_index._checked_targets()
        return edge_index._edge_index(), size

    def __prepare_scriptable__(self) -> Any:
        """Give `torch.jit.script` PyG's layer, since it cannot compile a fused one."""
        return as_pyg(self)

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """Make PyG generate its `propagate` from its own layer's source.

        PyG caches sources by class name, so the fused layer's would hide that of its namesake.
        """
        inspector, base = self.inspector, self._pyg_class
        if is_ours(self):  # PyG installs the functions on its own class, which this one inherits.
            inspector._cls, inspector._source_dict = base, {}
            as_pyg(self)._set_jittable_templates(raise_on_error)
        else:
            inspector._source_dict[base.__name__] = inspect.getsource(base)
            super()._set_jittable_templates(raise_on_error)


def _is_from_pyg(step: Any) -> bool:
    """Return whether `step` is PyG's `propagate` or `edge_updater`, generated or not."""
    module = getattr(step, "__module__", None) or ""
    return module == nn.MessagePassing.__module__ or module.endswith(_GENERATED_STEPS)


def is_patched(kind: type[nn.MessagePassing]) -> bool:
    """Return whether a method that fusion bypasses has been replaced in one of PyG's classes."""
    # A wrapper may copy the `__module__` of the original, but not its globals.
    scopes = (getattr(getattr(kind, name), "__globals__", {}) for name in ("forward", *_STEPS))
    return not (
        all(scope.get("__name__", "").startswith("torch_geometric.") for scope in scopes)
        and all(_is_from_pyg(getattr(kind, step)) for step in _GENERATED_STEPS)
    )


def reduction_of(module: Any) -> str | None:
    """Return the reduction of `Graph.propagate` that can stand for an aggregation module."""
    if module is None or has_hooks(module):
        return None
    if type(module) is Aggregation:
        return module._reduction if module._reduction in FUSED else None
    return _REDUCTIONS.get(type(module))


def as_pair(x: Features) -> tuple[Tensor, Tensor | None]:
    """Return the features of the sources and of the targets."""
    return (x[0], x[1]) if isinstance(x, (tuple, list)) else (x, x)
