"""Time a training step of a graph network, with shoal and with PyTorch Geometric alone."""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric import nn

from benchmarks.harness.inputs import M, segment_ids
from benchmarks.harness.machine import Machine, versions
from benchmarks.networks import CLASSES, MODELS, WIDTH, Model, as_given
from shoal.compat import pyg

COMPARED_STEPS, ROUNDS = 5, 9


class Network(torch.nn.Module):
    def __init__(self, layer: Callable[..., torch.nn.Module], features: int = WIDTH) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(layer(each, WIDTH) for each in (features, WIDTH, WIDTH))

    def forward(self, x: Tensor, edges: Any) -> Tensor:
        for layer in self.layers[:-1]:
            x = layer(x, edges).relu()
        scores: Tensor = self.layers[-1](x, edges)
        return scores


def _as_matrix(edges: Tensor, nodes: int) -> Tensor:
    """Build the CSR adjacency matrix directly, since PyG's conversion merges repeated edges."""
    sources, targets = edges[:, (edges[1] * nodes + edges[0]).argsort()]
    starts = torch.searchsorted(targets, torch.arange(nodes + 1, device=edges.device))
    ones = torch.ones_like(sources, dtype=torch.float32)
    return torch.sparse_csr_tensor(starts, sources, ones, (nodes, nodes), check_invariants=False)


def _sage_with_shoal_aggregation(*sizes: int) -> torch.nn.Module:
    layer: torch.nn.Module = nn.SAGEConv(*sizes, aggr=pyg.Aggregation("mean"))
    return layer


class Variant(NamedTuple):
    model: Model
    converted: bool = False
    compiled: bool = False


def _sage(layer: Callable[..., torch.nn.Module], prepare: Any = as_given) -> Model:
    return Model(lambda features, _: Network(layer, features), prepare)


SAGE_VARIANTS = {
    "PyG": Variant(_sage(nn.SAGEConv)),
    "PyG, sparse matrix": Variant(_sage(nn.SAGEConv, _as_matrix)),
    "PyG, compiled": Variant(_sage(nn.SAGEConv), compiled=True),
    "PyG with shoal's Aggregation": Variant(_sage(_sage_with_shoal_aggregation)),
    "shoal": Variant(_sage(pyg.SAGEConv)),
    "shoal, compiled, on a Graph": Variant(_sage(pyg.SAGEConv, pyg.Graph), compiled=True),
}


def variants_of(name: str, compiled: bool) -> dict[str, Variant]:
    """Return the forms of a model. "shoal" is PyG's model after `convert`, except for SAGE."""
    if name == "SAGE":
        return SAGE_VARIANTS
    forms = {"PyG": Variant(MODELS[name]), "shoal": Variant(MODELS[name], converted=True)}
    if compiled:
        forms |= {f"{form}, compiled": each._replace(compiled=True) for form, each in forms.items()}
    return forms


class Data(NamedTuple):
    edges: Tensor
    nodes: int
    features: int = WIDTH


class Training:
    """A network and its optimiser. Every variant starts from the same data and weights."""

    def __init__(self, variant: Variant, data: Data) -> None:
        edges, nodes, features = data
        torch.manual_seed(0)
        self._x = torch.randn(nodes, features, device=edges.device)
        self._labels = self._x[:, :CLASSES].argmax(1)
        self.network = variant.model.build(features, edges).to(edges.device)
        if variant.converted:
            pyg.convert(self.network)
        self._call = torch.compile(self.network) if variant.compiled else self.network
        self._edges = variant.model.prepare(edges.clone(), nodes)
        self._optimiser = torch.optim.Adam(self.network.parameters(), lr=0.003)

    def step(self) -> Tensor:
        self._optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(self._call(self._x, self._edges), self._labels)
        loss.backward()
        self._optimiser.step()
        return loss.detach()

    def losses(self) -> Tensor:
        return torch.stack([self.step() for _ in range(COMPARED_STEPS)])


def _warm_up(variant: Variant, data: Data) -> tuple[Training, Tensor, float]:
    """Start training, and return it with its first losses and peak GPU GiB, data included."""
    if not data.edges.is_cuda:
        return (training := Training(variant, data)), training.losses(), float("nan")
    before = torch.cuda.memory_allocated()
    losses = (training := Training(variant, data)).losses()
    torch.cuda.reset_peak_memory_stats()
    training.step()
    return training, losses, (torch.cuda.max_memory_allocated() - before) / 2**30


def _is_deterministic(variant: Variant, data: Data) -> bool:
    """Return whether two runs end with bitwise equal parameters."""

    def trained() -> Iterator[Tensor]:
        (run := Training(variant, data)).losses()
        return run.network.parameters()

    return all(map(torch.equal, trained(), trained()))


def report(machine: Machine, variants: dict[str, Variant], data: Data) -> Iterator[str]:
    """Yield the lines of a table. The variants take turns, since the host's speed drifts."""
    warm = {name: _warm_up(variant, data) for name, variant in variants.items()}
    rounds = [
        {name: machine.time(training.step) for name, (training, *_) in warm.items()}
        for _ in range(ROUNDS)
    ]
    seconds = {name: statistics.median(each[name] for each in rounds) for name in variants}
    yield "| Form | Step, ms | Speedup | Peak, GiB | First loss differs by | First five differ by |"
    yield "|---|--:|--:|--:|--:|--:|"
    for name, (_, losses, peak) in warm.items():
        gaps = (losses / warm["PyG"][1] - 1).abs()
        speedup = seconds["PyG"] / seconds[name]
        speed = f"{1e3 * seconds[name]:.2f} | {speedup:.2f}x"
        yield f"| {name} | {speed} | {peak:.2f} | {gaps[0]:.0e} | {gaps.max():.0e} |"
    repeats = _is_deterministic(variants["shoal"], data)
    yield f"\nTwo runs of shoal's form end with the same bits: {repeats}."


def main() -> None:
    # The examples are scripts and not a package, so their file reader is imported by its folder.
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    from input_files import FORMATS, add_options, read_edges

    parser = argparse.ArgumentParser(prog="python -m benchmarks.training", description=__doc__)
    add = parser.add_argument
    add(
        "--edges",
        help=f"[2, E] or [E, 2] edges in {FORMATS} (default: 16 edges a node, both ends zipf)",
    )
    add_options(parser, "the columns of the source and the target")
    add("--nodes", type=int, default=M, help="the size of a generated graph (default: %(default)s)")
    add("--model", nargs="+", choices=["SAGE", *MODELS], default=["SAGE"], help="(default: SAGE)")
    add("--features", type=int, default=WIDTH, help="the input's width (default: %(default)s)")
    add("--compiled", action="store_true", help="add compiled forms, which SAGE always has")
    add("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()

    torch.manual_seed(0)
    if args.edges:
        ids = read_edges(args.edges, args.columns, args.layout)
        if ids.max() >= ids.size:  # Renumber sparse ids, since each id gets a row of features.
            ids = np.unique(ids, return_inverse=True)[1].reshape(ids.shape)
        edges = torch.from_numpy(np.ascontiguousarray(ids.T, np.int64)).to(args.device)
        nodes = int(edges.max()) + 1
    else:
        nodes = args.nodes
        ends = [segment_ids("zipf", 16 * nodes, nodes, args.device) for _ in range(2)]
        edges = torch.stack(ends)
    machine = Machine.of(args.device)
    print(machine.hardware())
    for name in args.model:
        print(f"\n{name} on {nodes:,} nodes and {edges.shape[1]:,} edges:\n")
        data = Data(edges, nodes, args.features)
        print(*report(machine, variants_of(name, args.compiled), data), sep="\n", flush=True)
        machine.release_memory()
    print(*versions(), sep=", ")


if __name__ == "__main__":
    main()
