"""Files that released versions wrote still open, and `torch.load` opens them safely."""

import collections
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric import nn

import shoal
from shoal.compat import pyg
from tests.stored.write import EDGES, IDS, every_function, layer_of
from tests.support.processes import python

pytestmark = [
    pytest.mark.backends("cpu"),
    pytest.mark.every_case,
    pytest.mark.filterwarnings("ignore:`torch.jit:DeprecationWarning"),
]

FOLDER = Path(__file__).with_name("0.1.0")


def opened(name, **options):
    path = FOLDER / name
    return pickle.loads(path.read_bytes()) if path.suffix == ".pkl" else torch.load(path, **options)


def reopened(value):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


def assert_groups(groups, kind):
    assert (type(groups), type(groups.order)) == (shoal.Groups, kind)
    assert (groups.num_segments, groups.order.tolist()) == (3, [2, 5, 0, 3, 1, 4])
    assert shoal.segment_sum([1.0, 2, 4, 8, 16, 32], groups).tolist() == [36, 0, 9]


@pytest.mark.parametrize("suffix", ["pkl", "pt"])
def test_groups(suffix):
    assert_groups(opened(f"groups-torch.{suffix}"), torch.Tensor)
    # By default torch refuses every NumPy array, and that release stored one.
    assert_groups(opened(f"groups-numpy.{suffix}", weights_only=False), np.ndarray)


def test_groups_that_are_stored_now_open_by_default():
    assert_groups(reopened(shoal.group(torch.tensor(IDS), 3)), torch.Tensor)
    assert_groups(reopened(shoal.group(np.array(IDS), 3)), np.ndarray)
    assert len(reopened(shoal.group(np.zeros(0, int), 3))) == 0


@pytest.mark.parametrize("suffix", ["pkl", "pt"])
def test_graph(suffix):
    x, weights = torch.tensor([1.0, 10, 100]), torch.tensor([2.0, 3, 4, 5])
    for graph in (stored := opened(f"graph.{suffix}")), reopened(stored):
        assert (type(graph), graph.size) == (pyg.Graph, (3, 2))
        assert graph.propagate(x, "sum", weights).tolist() == [530, 402]


@pytest.mark.parametrize("suffix", ["pkl", "pt"])
def test_graph_with_edges_out_of_range_opens_whole(suffix):
    graph = opened(f"graph-stray.{suffix}")
    edges, size = graph.__reduce__()[1]
    assert (edges.tolist(), size) == ([[0, 3, 1, -1], [1, 1, 3, 0]], (3, 3))  # they were clamped
    with pytest.raises(shoal.InvalidProblemError, match="out of range"):
        graph.propagate(torch.ones(3))


@pytest.mark.parametrize("name", ["SAGEConv", "GCNConv"])
def test_layers(name):
    x, edges = torch.arange(6.0).view(3, 2), torch.tensor(EDGES)
    restored = getattr(pyg, name)(2, 3)
    restored.load_state_dict(opened(f"{name}-state.pt"))
    for layer in restored, opened(f"{name}-new.pkl"), opened(f"{name}-used.pkl"):
        assert type(layer) is getattr(pyg, name)
        torch.testing.assert_close(layer(x, edges), layer_of(nn, name)(x, edges))


def test_aggregation():
    restored = pyg.Aggregation("mul")
    restored.load_state_dict(opened("Aggregation-state.pt"))
    for module in restored, opened("Aggregation-new.pkl"), opened("Aggregation-used.pkl"):
        table = module(torch.tensor([[2.0], [3], [5]]), torch.tensor([2, 0, 2]))
        assert table.tolist() == [[3], [1], [10]]


@pytest.mark.parametrize(("how", "overload"), [("script", "default"), ("trace", "traced_size")])
def test_torchscript(how, overload):
    script = torch.jit.load(FOLDER / f"scatter-{how}.pt")
    graph = script.inlined_graph
    schemas = {node.schema() for node in graph.findAllNodes("shoal_scatter::call")}
    assert str(getattr(torch.ops.shoal_scatter.call, overload)._schema) in schemas
    src, index = torch.tensor([1.0, 2, 4, 8, 16]), torch.tensor([0, 0, 2, 2, 2])
    results = script(src, index, indptr := torch.tensor([0, 2, 2, 5]))
    assert [table.tolist() for table in results[:3]] == [[2, 1, 512], [3, 0, 28], [4, 1, 29]]
    torch.testing.assert_close(results, every_function(src, index, indptr))


@pytest.mark.parametrize("imports", ["shoal, torch", "torch, shoal"])
def test_importing_shoal_is_enough_for_torch_load(imports):
    printed = python(f"""
        import {imports}, sys
        print(torch.load({str(FOLDER / "groups-torch.pt")!r}), "torch_geometric" in sys.modules)
        print(torch.load({str(FOLDER / "graph.pt")!r}))
    """)
    assert printed.splitlines() == [
        "<Groups of 6 ids in 3 segments> False",
        "<Graph of 4 edges from 3 to 2 nodes>",
    ]


class Crafted:
    """It is stored as the call and the state that it is given."""

    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize("is_allowed_by_the_user", [False, True])
@pytest.mark.parametrize("kind", [shoal.Groups, pyg.Graph])
def test_a_file_cannot_set_what_kernels_trust(kind, is_allowed_by_the_user):
    arguments = torch.tensor(IDS if kind is shoal.Groups else EDGES), 3
    state = dict.fromkeys(["_array", "_order"], torch.full((3, 6), 10**9))
    with torch.serialization.safe_globals([kind] * is_allowed_by_the_user):
        for crafted in (
            Crafted(kind, arguments, state),
            Crafted(torch._tensor._rebuild_from_type_v2, (kind, kind, arguments, state)),
        ):
            with pytest.raises((pickle.UnpicklingError, AttributeError, shoal.UnsupportedError)):
                reopened(crafted)


def test_a_file_cannot_hide_the_methods_of_its_ids():
    ids = torch.tensor(IDS)
    ids.data_ptr = collections.OrderedDict
    assert_groups(reopened(Crafted(shoal.Groups, (ids, 3))), torch.Tensor)
