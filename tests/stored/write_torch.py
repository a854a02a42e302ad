"""Writes the programs of `torch.export` into the folder that is named after shoal's version.

`0.1.0/*.pt2` were written with torch 2.11, the oldest that shoal supports:

    python -m tests.stored.write_torch

Those files stand for what users have on disk, so they are never written again.
"""

import io
import sys
import zipfile
from pathlib import Path

import torch
from torch.export import Dim

import shoal
from shoal.compat import pyg
from tests.support.exporting import Module, export


def functions(x, ids, like):
    size, row, heads = like.shape[0], x[:, 0].contiguous(), x[:, None]
    lengths, edges = shoal.ids_to_lengths(ids, size), torch.arange(3.0)
    offsets, padded = shoal.lengths_to_offsets(lengths), shoal.to_padded(row, ids, size)[0]
    query = shoal.segment_mean(heads, ids, size)
    return (
        shoal.segment_sum(x.T.contiguous(), ids, size, axis=1),
        shoal.segment_argsort(x.T.contiguous(), ids, size, axis=1),
        shoal.unsorted_segment_max(row, ids),
        shoal.segment_std(row, ids, size),
        shoal.segment_softmax(row, ids, size),
        shoal.segment_cumsum(row, ids, size),
        shoal.segment_first(row, ids, size),
        shoal.segment_last(row, ids, size, skip_nan=True),
        shoal.segment_sort(row, ids, size).values,
        shoal.segment_topk(row, 2, ids, size).values,
        shoal.segment_rank(row, ids, size),
        shoal.segment_quantile(row, q=0.25, segment_ids=ids, num_segments=size),
        shoal.segment_attention(query, heads, heads, ids, dropout=0.25, seed=1),
        shoal.from_padded(padded, ids, size),
        shoal.offsets_to_lengths(offsets),
        shoal.offsets_to_ids(offsets),
        shoal.gather(row, 0, ids),
        shoal.scatter_add(like, 0, ids, row),
        shoal.searchsorted(edges, row),
        shoal.digitize(row, edges),
        *shoal.histogram(row, 3, (0, 1)),
        shoal.histogram(row, edges)[0],
        shoal.topk(row, 2).indices,
        *shoal.unique(ids, return_counts=True),
    )


def graphs(x, groups, graph):
    ids = groups.order % 2
    return (
        shoal.segment_sum(x, groups),
        graph.propagate(x),
        pyg.scatter(x, ids, dim_size=2, reduce="max"),
    )


def inputs(name, rows, segments):
    x = (torch.arange(4.0 * rows).view(rows, 4) * 0.37) % 1
    ids = torch.arange(rows) * segments // rows
    if name == "functions":
        return x, ids, torch.ones(segments)
    return x, shoal.group(ids, segments), pyg.Graph(torch.stack([ids.flip(0), ids]), rows)


ROWS, SEGMENTS, EDGES = Dim("rows"), Dim("segments"), Dim("edges")
PROGRAMS = {
    "functions": (functions, ({0: ROWS}, {0: ROWS}, {0: SEGMENTS})),
    "graphs": (
        graphs,
        ({0: ROWS}, [{1: ROWS}, {0: SEGMENTS}], [{1: EDGES}, {1: EDGES}, {0: ROWS, 1: ROWS}]),
    ),
}


def write(folder):
    """Compress each program, and leave out its stack traces, which hold the paths of sources."""
    for name, (function, dims) in PROGRAMS.items():
        program = export(Module(function), inputs(name, 9, 3), dims)
        for node in program.graph.nodes:
            node.meta.pop("stack_trace", None)
        torch.export.save(program, whole := io.BytesIO())
        with zipfile.ZipFile(whole) as source, zipfile.ZipFile(folder / f"{name}.pt2", "x") as out:
            for entry in source.namelist():
                out.writestr(entry, source.read(entry), zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    write(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name(shoal.__version__))
