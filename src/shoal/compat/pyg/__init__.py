"""Layers and an aggregation for PyTorch Geometric (PyG), on shoal's kernels."""

from shoal.compat.pyg._aggregation import Aggregation
from shoal.compat.pyg._graph import Graph
from shoal.compat.pyg._layers import GCNConv, SAGEConv

__all__ = ["Aggregation", "GCNConv", "Graph", "SAGEConv"]

for _name in __all__:
    globals()[_name].__module__ = __name__  # A pickled model stores this name.
