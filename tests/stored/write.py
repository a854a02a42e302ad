"""Writes a file of each stored format into the folder that is named after shoal's version.

`0.1.0/` was written by commit 92fda4f, with Python 3.11, NumPy 2.4, torch 2.13 and PyG 2.8:

    PYTHONPATH=CHECKOUT/src python tests/stored/write.py

Those files stand for what users have on disk, so they are never written again.
"""

import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import torch

import shoal
from shoal.compat import pyg, torch_scatter as ts

IDS = [2, -1, 0, 2, 3, 0]  # in 3 segments
EDGES = [[0, 1, 2, 2], [1, 0, 1, 0]]
STRAY_EDGES = [[0, 7, 1, -1], [1, 1, 9, 0]]  # among 3 nodes


def every_function(src: torch.Tensor, index: torch.Tensor, indptr: torch.Tensor):
    size = indptr.size(0) - 1  # which a trace passes as a tensor
    return (
        ts.scatter(src, index, 0, None, size, "mul"),
        ts.scatter_sum(src, index, 0, None, size),
        ts.scatter_add(src, index, 0, src.new_ones(size)),
        ts.scatter_mul(src, index),
        ts.scatter_mean(src, index),
        ts.scatter_min(src, index),
        ts.scatter_max(src, index),
        ts.scatter_softmax(src, index),
        ts.scatter_log_softmax(src, index),
        ts.scatter_logsumexp(src, index),
        ts.scatter_std(src, index, unbiased=False),
        ts.segment_coo(src, index, None, size, "max"),
        ts.segment_sum_coo(src, index),
        ts.segment_add_coo(src, index),
        ts.segment_mean_coo(src, index),
        ts.segment_min_coo(src, index),
        ts.segment_max_coo(src, index),
        ts.gather_coo(src, index),
        ts.segment_csr(src, indptr, None, "mean"),
        ts.segment_sum_csr(src, indptr),
        ts.segment_add_csr(src, indptr),
        ts.segment_mean_csr(src, indptr),
        ts.segment_min_csr(src, indptr),
        ts.segment_max_csr(src, indptr),
        ts.gather_csr(src[:size], indptr),
    )


def layer_of(library, name):
    """A layer of shoal's or of PyG's, whose parameters count up."""
    layer = getattr(library, name)(2, 3)
    with torch.no_grad():
        for start, (_, parameter) in enumerate(sorted(layer.named_parameters())):
            parameter.copy_(torch.arange(parameter.numel()).view_as(parameter) / 4 - start)
    return layer


def write_script(script, path):
    """Without the records for debugging, which hold the paths of the sources."""
    torch.jit.save(script, whole := io.BytesIO())
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(path, "w") as target:
        for entry in source.infolist():
            if not entry.filename.endswith(".debug_pkl"):
                target.writestr(entry.filename, source.read(entry), entry.compress_type)


def write(folder):
    folder.mkdir()
    x, edges = torch.ones(3, 2), torch.tensor(EDGES)
    for name, value in {
        "groups-numpy": shoal.group(np.array(IDS), 3),
        "groups-torch": shoal.group(torch.tensor(IDS), 3),
        "graph": pyg.Graph(edges, (3, 2)),
        "graph-stray": pyg.Graph(torch.tensor(STRAY_EDGES), 3),
    }.items():
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(value))
        torch.save(value, folder / f"{name}.pt")
    for name, module, arguments in [
        ("SAGEConv", layer_of(pyg, "SAGEConv"), (x, edges)),
        ("GCNConv", layer_of(pyg, "GCNConv"), (x, edges)),
        ("Aggregation", pyg.Aggregation("mul", deterministic=True), (x, edges[0, :3])),
    ]:
        (folder / f"{name}-new.pkl").write_bytes(pickle.dumps(module))
        module(*arguments)
        (folder / f"{name}-used.pkl").write_bytes(pickle.dumps(module))
        torch.save(module.state_dict(), folder / f"{name}-state.pt")
    example = torch.ones(3), torch.tensor([0, 0, 1]), torch.tensor([0, 2, 3])
    write_script(torch.jit.script(every_function), folder / "scatter-script.pt")
    write_script(torch.jit.trace(every_function, example), folder / "scatter-trace.pt")


if __name__ == "__main__":
    write(Path(__file__).with_name(shoal.__version__))
