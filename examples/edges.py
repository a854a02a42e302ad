"""Edge lists for the demo, as [E, 2] arrays of (node, neighbour)."""

from pathlib import Path

import numpy as np
from npy import load
from numpy.typing import NDArray

Edges = NDArray[np.integer]


def skewed_edges(nodes: int = 100_000, edges: int = 1_000_000) -> Edges:
    """A random graph, sorted by node, whose degrees follow Zipf's law: a few nodes are hubs."""
    rng = np.random.default_rng(0)
    popularity = rng.permutation(1 / np.arange(1, nodes + 1))
    owners = np.sort(rng.choice(nodes, edges, p=popularity / popularity.sum()))
    return np.stack([owners, rng.integers(nodes, size=edges)], axis=1)


def load_edges(path: Path) -> Edges:
    """The edges in a .npy file. Exits with one line if it does not hold an edge list."""
    edges = load(path, "demo")
    if edges.dtype.kind not in "iu":
        raise SystemExit(f"demo: {path} holds {edges.dtype}; node ids must be integers")
    if edges.ndim != 2 or 2 not in edges.shape:
        raise SystemExit(f"demo: {path} has shape {edges.shape}; it must be [E, 2] or [2, E]")
    if not edges.size:
        raise SystemExit(f"demo: {path} has no edges")
    if edges.min() < 0:
        raise SystemExit(f"demo: {path} holds the id {edges.min()}; node ids must not be negative")
    return np.array(edges if edges.shape[1] == 2 else edges.T)
