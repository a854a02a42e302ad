"""The PyTorch Geometric models that the training benchmarks time with and without `convert`."""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric import nn

WIDTH, CLASSES = 128, 16
PNA_WIDTH = 64  # At twice this, PyG's messages on 8M edges would nearly fill an 80 GB GPU.
_LAYERS = 3
_NODE_TYPES = ["a", "b"]
_RELATIONS = [(source, "to", target) for source, target in product(_NODE_TYPES, repeat=2)]


def as_given(edges: Tensor, nodes: int) -> Tensor:
    return edges


class Model(NamedTuple):
    """`build(features, edges)` returns a network, which takes `x` and `prepare(edges, nodes)`."""

    build: Callable[[int, Tensor], torch.nn.Module]
    prepare: Callable[[Tensor, int], Any] = as_given


class CitationGat(torch.nn.Module):
    """The GAT for citation graphs: 8 heads of 8 channels, then one head for the classes."""

    def __init__(self, features: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.dropout = torch.nn.Dropout(dropout)
        self.first = nn.GATConv(features, 8, heads=8, dropout=dropout)
        self.second = nn.GATConv(64, CLASSES, dropout=dropout)

    def forward(self, x: Tensor, edges: Tensor) -> Any:
        hidden = functional.elu(self.first(self.dropout(x), edges))
        return self.second(self.dropout(hidden), edges)


class HeterogeneousSage(torch.nn.Module):
    """A GraphSAGE from `to_hetero`. Each half of the nodes is a type, with four relations."""

    def __init__(self, features: int) -> None:
        super().__init__()
        plain = nn.GraphSAGE(features, WIDTH, _LAYERS, CLASSES)
        self.network = nn.to_hetero(plain, (_NODE_TYPES, _RELATIONS))

    def forward(self, x: Tensor, edges: dict[Any, Tensor]) -> Tensor:
        scores = self.network(dict(zip(_NODE_TYPES, x.chunk(2), strict=True)), edges)
        return torch.cat([scores[kind] for kind in _NODE_TYPES])


def _by_relation(edges: Tensor, nodes: int) -> dict[Any, Tensor]:
    half = (nodes + 1) // 2
    numbers = 2 * (edges[0] // half) + edges[1] // half
    return {relation: edges[:, numbers == at] % half for at, relation in enumerate(_RELATIONS)}


def _pna(features: int, edges: Tensor) -> Any:
    return nn.PNA(
        features,
        PNA_WIDTH,
        _LAYERS,
        CLASSES,
        norm="batch_norm",
        aggregators=["mean", "min", "max", "std"],
        scalers=["identity", "amplification", "attenuation"],
        deg=edges[1].bincount().bincount().cpu(),
    )


MODELS = {
    "GAT": Model(lambda features, _: nn.GAT(features, WIDTH, _LAYERS, CLASSES, heads=8)),
    "GIN": Model(lambda features, _: nn.GIN(features, WIDTH, _LAYERS, CLASSES, norm="batch_norm")),
    "PNA": Model(_pna),
    "hetero": Model(lambda features, _: HeterogeneousSage(features), _by_relation),
    "citation": Model(lambda features, _: CitationGat(features)),
    "citation-dropout": Model(lambda features, _: CitationGat(features, 0.6)),
}
