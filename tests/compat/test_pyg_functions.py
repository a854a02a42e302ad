"""Compare shoal's versions of PyG's functions with PyG's own."""

import pytest
import torch
from torch_geometric import EdgeIndex, Index, nn, utils

import shoal
from shoal.compat import pyg
from tests.support.assertions import assert_rejected
from tests.support.pyg_results import assert_same, values

pytestmark = [pytest.mark.frameworks("torch"), pytest.mark.backends("cpu", "cuda")]

ROWS, GROUPS = 40, 9  # Most rows have 4 elements, because each width compiles its own kernels.


@pytest.fixture
def index(backend):
    """The first and the last groups are empty."""
    torch.manual_seed(0)
    return torch.randint(1, GROUPS - 1, (ROWS,)).to(backend.device)


def compare(name, *args, **options):
    theirs = getattr(nn if name.startswith("global") else utils, name)
    assert_same(getattr(pyg, name), theirs, *args, **options)


@pytest.mark.parametrize("reduce", ["sum", "add", "mean", "max", "amin", "mul"])
@pytest.mark.parametrize(("shape", "dim"), [((ROWS,), -1), ((ROWS, 2, 2), 0), ((2, ROWS, 2), -2)])
def test_scatter(backend, index, reduce, shape, dim):
    for size in None, GROUPS:
        compare("scatter", values(backend, *shape), index, dim, size, reduce)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min", "mul", "any"])
def test_scatter_of_nothing(backend, index, reduce):
    for size in None, 3:
        compare("scatter", values(backend, 0, 4), index[:0], 0, size, reduce)


@pytest.mark.backends("cpu")  # On a GPU, PyG's "any" takes any row, and bools have no maximum.
@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "mul", "any"])
@pytest.mark.parametrize("dtype", [torch.int32, torch.bool, torch.float64], ids=str)
def test_scatter_keeps_the_dtypes_of_pyg(backend, index, reduce, dtype):
    compare("scatter", values(backend, ROWS, 4, tied=True).to(dtype), index, 0, GROUPS, reduce)


def test_an_index_object_is_accepted(backend, index):
    index = Index(index.sort().values, dim_size=GROUPS, is_sorted=True)
    for name in "scatter", "softmax", "global_mean_pool", "to_dense_batch":
        compare(name, values(backend, ROWS, 4), index)


def test_softmax(backend, index):
    compare("softmax", values(backend, ROWS, 4) * 300, index)
    compare("softmax", values(backend, 4, ROWS), index, num_nodes=GROUPS, dim=-1)
    compare("softmax", values(backend, 0, 4), index[:0])
    index = index.sort().values
    ptr = shoal.ids_to_offsets(index, GROUPS)
    compare("softmax", values(backend, ROWS, 4), None, ptr)
    compare("softmax", values(backend, ROWS, 4), index, ptr)


@pytest.mark.exhaustive
@pytest.mark.parametrize("by", ["index", "ptr"])
def test_softmax_under_autocast(backend, index, by):
    index = index.sort().values
    groups = {by: index if by == "index" else shoal.ids_to_offsets(index, GROUPS)}
    with torch.autocast(index.device.type, torch.bfloat16):
        compare("softmax", values(backend, ROWS, 4).bfloat16(), **groups)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_num_nodes": 2},
        {"max_num_nodes": 50, "batch_size": GROUPS, "fill_value": -torch.inf},
        {"fill_value": torch.tensor(3)},
    ],
    ids=str,
)
def test_to_dense_batch(backend, index, options):
    for batch in index.sort().values, None:
        compare("to_dense_batch", values(backend, ROWS, 4), batch, **options)


@pytest.mark.exhaustive
def test_to_dense_batch_converts_its_fill_value(backend, index):
    batch = index.sort().values
    compare("to_dense_batch", index, batch, -1.5)
    compare("to_dense_batch", index > 3, batch, 2.0)
    compare("to_dense_batch", index.half(), batch, -1e9)


@pytest.mark.parametrize("name", ["global_add_pool", "global_mean_pool", "global_max_pool"])
@pytest.mark.parametrize("shape", [(ROWS,), (ROWS, 4), (2, ROWS, 2)], ids=str)
def test_global_pools(backend, index, name, shape):
    for batch, size in (index.sort().values, None), (index, GROUPS), (None, None):
        compare(name, values(backend, *shape), batch, size)


@pytest.fixture
def edges(index):
    return torch.stack([index, index.flip(0) // 2])


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "mul"])
@pytest.mark.parametrize("sort_by_row", [True, False])
def test_coalesce(backend, edges, reduce, sort_by_row):
    options = {"reduce": reduce, "sort_by_row": sort_by_row}
    for each in edges, utils.coalesce(edges).flip(1), edges[:, :0]:
        x = values(backend, each.shape[1], 4)
        compare("coalesce", each, x, **options)
        compare("coalesce", each, [x, -x], GROUPS, **options)
        in_order = utils.sort_edge_index(each, sort_by_row=sort_by_row)
        compare("coalesce", in_order, x, is_sorted=True, **options)


@pytest.mark.exhaustive
def test_integers_become_floats_only_where_they_do_in_pyg(edges):
    compare("softmax", edges[0], edges[1])
    for each in edges, utils.coalesce(edges):
        compare("coalesce", each, each[0], reduce="mean")


def test_coalesce_returns_the_containers_of_pyg(edges):
    for arguments in (edges,), (edges.int(), None), (edges, []), (tuple(edges),):
        compare("coalesce", *arguments)


def test_coalesce_describes_the_order_of_an_edge_index(edges):
    edges = torch.cat([edges, edges.flip(0)], 1)
    found = pyg.coalesce(
        EdgeIndex(edges, sparse_size=(20, 20), is_undirected=True), sort_by_row=False
    )
    assert found.validate().tolist() == utils.coalesce(edges, sort_by_row=False).tolist()
    assert (found.sort_order, found.is_undirected, found.sparse_size()) == ("col", True, (20, 20))


def test_coalesce_does_not_overflow_int32(backend):
    edges = torch.tensor([[70_000, 1, 70_000], [5, 70_000, 5]], device=backend.device)
    assert pyg.coalesce(edges.int()).tolist() == [[1, 70_000], [70_000, 5]]


@pytest.mark.backends("cpu")  # A GPU fails a device assertion.
@pytest.mark.parametrize("bad", [-1, 2])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, index: pyg.scatter(x, index, dim_size=2, reduce="max"),
        lambda x, index: pyg.softmax(x, index, num_nodes=2),
        lambda x, index: pyg.to_dense_batch(x, index, batch_size=2),
        lambda x, index: pyg.global_add_pool(x, index, 2),
        lambda x, index: pyg.coalesce(index.expand(2, 2), x, 2),
    ],
)
def test_an_index_out_of_range_is_rejected(backend, call, bad):
    assert_rejected(backend, lambda _: call(torch.ones(2), torch.tensor([0, bad])), f"holds {bad}")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x, index: pyg.scatter(x, index, reduce="median"), "reduce is 'median'"),
        (lambda x, index: pyg.scatter(x, index, dim=2), "dim is 2"),
        (lambda x, index: pyg.scatter(x, index[None]), "must have one axis"),
        (lambda x, index: pyg.scatter(x, index[:3]), "index has 3 entries"),
        (lambda x, index: pyg.scatter(x, index.float()), "index has type float32"),
        (lambda x, index: pyg.scatter(x.cdouble(), index, reduce="max"), "complex"),
        (lambda x, index: pyg.softmax(x), "pass index or ptr"),
        (lambda x, index: pyg.coalesce(index.expand(3, -1)), "two rows"),
        (lambda x, index: pyg.coalesce(index.expand(2, -1), x[:3]), "edge_attr has shape"),
        (lambda x, index: pyg.coalesce(index.expand(2, -1), num_nodes=2**32), "overflow"),
    ],
)
def test_bad_arguments(backend, index, call, words):
    with pytest.raises(shoal.ShoalError, match=words):
        call(values(backend, ROWS, 4), index)
