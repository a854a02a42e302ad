"""Layers, aggregations and functions for PyTorch Geometric (PyG), on shoal's kernels."""

from shoal.compat.pyg._aggregation import Aggregation
from shoal.compat.pyg._attention_layers import GATConv, GATv2Conv, TransformerConv
from shoal.compat.pyg._convert import Conversion, conversion_report, convert
from shoal.compat.pyg._graph import Graph
from shoal.compat.pyg._layers import GCNConv, GINConv, GraphConv, SAGEConv
from shoal.compat.pyg._utils import (
    coalesce,
    global_add_pool,
    global_max_pool,
    global_mean_pool,
    scatter,
    softmax,
    to_dense_batch,
)

__all__ = [
    "Aggregation",
    "Conversion",
    "GATConv",
    "GATv2Conv",
    "GCNConv",
    "GINConv",
    "Graph",
    "GraphConv",
    "SAGEConv",
    "TransformerConv",
    "coalesce",
    "conversion_report",
    "convert",
    "global_add_pool",
    "global_max_pool",
    "global_mean_pool",
    "scatter",
    "softmax",
    "to_dense_batch",
]

for _name in __all__:
    globals()[_name].__module__ = __name__  # A pickled model stores this name.
