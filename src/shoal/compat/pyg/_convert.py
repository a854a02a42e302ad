"""Converts a PyTorch Geometric model in place, by changing the classes of its modules."""

from typing import NamedTuple, TypeVar

import torch
from torch_geometric import nn
from torch_geometric.nn.pool.select import Select

from shoal._core.errors import UnsupportedError
from shoal.compat.pyg._attention_layers import GATConv, GATv2Conv, TransformerConv
from shoal.compat.pyg._convert_modules import replace_modules, replacement
from shoal.compat.pyg._fused import FusedLayer, is_patched
from shoal.compat.pyg._layers import GCNConv, GINConv, GraphConv, SAGEConv
from shoal.compat.pyg._modules import is_ours

Model = TypeVar("Model", bound=torch.nn.Module)

_LAYERS = {
    layer._pyg_class: layer
    for layer in (GATConv, GATv2Conv, GCNConv, GINConv, GraphConv, SAGEConv, TransformerConv)
}


def convert(model: Model) -> Model:
    """Make a model run on shoal's kernels, in place, with the same results up to rounding.

    Each of PyG's layers that has a fused form becomes that layer. Every other layer keeps its
    messages, and aggregates them with shoal. Parameters, hooks and the `state_dict` stay as they
    are, so an existing optimizer keeps working. A call that a converted module cannot serve runs
    PyG's own code. Converting twice changes nothing.

    Parameters
    ----------
    model : torch.nn.Module
        A model or a single layer, on any device. Its parameters may still be lazy.

    Returns
    -------
    torch.nn.Module
        `model` itself.

    Raises
    ------
    UnsupportedError
        If `model` is not a module.

    See Also
    --------
    conversion_report : What was converted, and why the rest was not.

    Examples
    --------
    >>> from torch_geometric.nn import GAT
    >>> from shoal.compat.pyg import GATConv, convert
    >>> isinstance(convert(GAT(8, 16, num_layers=2, heads=4)).convs[0], GATConv)
    True
    """
    _check_model(model, "convert")
    for module in model.modules():
        if layer := _fused_class(module):
            module.__class__ = layer
            vars(module)["_is_converted"] = True
    replace_modules(model)
    return model


def _fused_class(module: torch.nn.Module) -> type[FusedLayer] | None:
    layer = _LAYERS.get(type(module))
    return layer if layer and not is_patched(layer._pyg_class) else None


class Conversion(NamedTuple):
    """One line of `conversion_report`.

    Attributes
    ----------
    name : str
        The module's name in `named_modules`.
    kind : str
        The name of its class.
    status : {"fused", "converted", "left"}
        A fused layer builds no messages. A converted module aggregates or selects with shoal, and
        a module that was left does not use shoal.
    reason : str
        Why a layer is not fused, or why a module was left. Otherwise it is empty.
    """

    name: str
    kind: str
    status: str
    reason: str = ""

    def __str__(self) -> str:
        because = f", since {self.reason}" if self.reason else ""
        return f"{self.name or 'model'} ({self.kind}): {self.status}{because}"


def conversion_report(model: torch.nn.Module) -> list[Conversion]:
    """List how each layer, aggregation and pooling selection of a model runs at present.

    The report depends on the modules alone. Some inputs, such as a sparse matrix, still send a call
    of a fused layer to PyG's own code.

    Parameters
    ----------
    model : torch.nn.Module
        A model, usually from `convert`.

    Returns
    -------
    list of Conversion
        An entry for each such module. A layer's entry covers its own aggregation.

    Raises
    ------
    UnsupportedError
        If `model` is not a module.

    Examples
    --------
    >>> from torch_geometric.nn import GIN
    >>> from shoal.compat.pyg import conversion_report, convert
    >>> print(*conversion_report(convert(GIN(8, 16, num_layers=1))))
    convs.0 (GINConv): fused
    """
    _check_model(model, "conversion_report")
    entries: list[Conversion] = []
    covered: set[torch.nn.Module] = set()
    for name, module in model.named_modules():
        if module not in covered and isinstance(
            module, (nn.MessagePassing, nn.Aggregation, Select)
        ):
            entries.append(Conversion(name, type(module).__name__, *_status(module)))
            part = module.aggr_module if isinstance(module, nn.MessagePassing) else module
            covered.update(() if part is None else part.modules())
    return entries


def _status(module: torch.nn.Module) -> tuple[str, str]:
    if _fused_class(module) or replacement(module):
        return "left", "convert has not been applied to it"
    if not isinstance(module, nn.MessagePassing):
        return ("converted", "") if is_ours(module) else ("left", "shoal has no form of its class")
    if type(module) in _LAYERS:
        reason = "a method of its class has been replaced"
    elif not isinstance(module, FusedLayer):
        reason = "its class has no fused form"
    elif (obstacle := module._obstacle()) is None:
        return "fused", ""
    else:
        reason = obstacle
    aggregation = module.aggr_module
    if aggregation is None or type(module).aggregate is not nn.MessagePassing.aggregate:
        return "left", f"{reason}, and it aggregates in its own way"
    if is_ours(aggregation):
        return "converted", reason
    return "left", f"{reason}, and its {type(aggregation).__name__} is not shoal's"


def _check_model(model: object, function: str) -> None:
    if not isinstance(model, torch.nn.Module):
        raise UnsupportedError(
            f"{function}: model is a {type(model).__name__}; it must be a torch.nn.Module"
        )
