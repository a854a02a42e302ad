"""Time both passes of one attention layer, with shoal's layers and with PyTorch Geometric's."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch_geometric import nn

from benchmarks.harness.inputs import K, segment_ids
from benchmarks.harness.machine import Machine, versions
from shoal.compat import pyg

LAYERS = "GATConv", "GATv2Conv", "TransformerConv"
HEADS, CHANNELS, EDGES_PER_NODE = 8, 16, 16


def _passes(layer: torch.nn.Module, x: Tensor, edges: Tensor, cotangent: Tensor) -> list[Tensor]:
    """Return the output and the gradient of `x`. The parameters' gradients are computed too."""
    out = layer(x, edges)
    return [out.detach(), torch.autograd.grad(out, [x, *layer.parameters()], cotangent)[0]]


def _time_new_edges(machine: Machine, call: Callable[[Tensor], object], edges: Tensor) -> float:
    """Time `call` on a tensor that no cache has seen. A view is one, and costs no copy."""
    return machine.time(lambda: call(edges.view_as(edges)))


def report(machine: Machine, nodes: int, compiled: bool) -> Iterator[str]:
    """Yield the lines of the report."""
    device, width = machine.device, HEADS * CHANNELS
    edges = torch.stack([segment_ids("zipf", EDGES_PER_NODE * nodes, nodes, device) for _ in "st"])
    x, cotangent = torch.randn(2, nodes, width, device=device)
    x.requires_grad_()
    yield f"{nodes:,} nodes and {edges.shape[1]:,} edges, with {HEADS} heads of {CHANNELS}:\n"
    yield "| Layer | Form | Same edges, ms | New edges, ms | Peak, MiB | Differs from PyG's by |"
    yield "|---|---|--:|--:|--:|--:|"
    for name in LAYERS:
        theirs, ours = (
            getattr(each, name)(width, CHANNELS, HEADS).to(device) for each in (nn, pyg)
        )
        ours.load_state_dict(theirs.state_dict())
        forms = {"PyG": theirs, "shoal": ours}
        if compiled:
            forms["PyG, compiled"] = torch.compile(theirs)
        expected = _passes(theirs, x, edges, cotangent)
        for form, layer in forms.items():
            call = partial(_passes, layer, x, cotangent=cotangent)
            pairs = zip(call(edges), expected, strict=True)
            gap = max(float((got - want).norm() / want.norm()) for got, want in pairs)
            del pairs
            same, new = machine.time(partial(call, edges)), _time_new_edges(machine, call, edges)
            # The edges are new, so the peak includes the graph that the layer caches.
            on_new_edges = partial(call, edges.view_as(edges))
            peak = machine.peak_bytes(on_new_edges) / 2**20 if edges.is_cuda else float("nan")
            times = f"{1e3 * same:.2f} | {1e3 * new:.2f}"
            yield f"| {name} | {form} | {times} | {peak:,.0f} | {gap:.0e} |"
        machine.release_memory()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.attention", description=__doc__)
    add = parser.add_argument
    add("--nodes", type=int, default=512 * K, help="the size of the graph (default: %(default)s)")
    add("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    add("--compiled", action="store_true", help="also time PyG under torch.compile")
    args = parser.parse_args()

    torch.manual_seed(0)
    machine = Machine.of(args.device)
    print(machine.hardware(), *report(machine, args.nodes, args.compiled), sep="\n")
    print(*versions(), sep=", ")


if __name__ == "__main__":
    main()
