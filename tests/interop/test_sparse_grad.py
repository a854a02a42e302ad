"""Sparse gradients of a table that is read through `rows`."""

import importlib

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.nn.functional import embedding_bag

import shoal
from shoal._interop.torch import backward

pytestmark = pytest.mark.frameworks("torch")
on_cpu = pytest.mark.backends("cpu")

LENGTH, BAGS = 20, 5
# Bag 2 is empty and bag 3 is all padding. Only skipped lookups name rows 0, 18 and 19.
IDS = [-1, 0, 0, 0, 0, 1, 1, 1, 3, 3, 4, 4, 5]
OFFSETS = [1, 5, 8, 8, 10, 12]
ROWS = [18, 7, -1, 3, 7, 20, 3, 11, -1, -5, 2, 7, 19]
TOUCHED = [2, 3, 7, 11]


def random(backend, *shape, dtype=torch.float32):
    values = torch.rand(shape, generator=torch.Generator().manual_seed(len(shape))) + 0.5
    return values.to(backend.device, dtype).requires_grad_()


def bags(backend, table, op="sum", form="offsets", rows=ROWS, **options):
    ids, rows = backend.array(IDS, "int32"), backend.array(rows, "int64")
    function = getattr(shoal, f"{'unsorted_' * (form == 'unsorted')}segment_{op}")
    if form == "offsets":
        return function(table, offsets=backend.array(OFFSETS), rows=rows, **options)
    if form == "groups":
        ids, rows = shoal.group(ids, BAGS), shoal.group(rows, len(table))
    return function(table, ids, BAGS, rows=rows, **options)


def named_rows(gradient):
    assert gradient.layout is torch.sparse_coo
    return gradient._indices().unique().tolist()


def check_against_dense(backend, table, weights=None, **options):
    inputs = [table] if weights is None else [table, weights]
    with torch.no_grad():  # No skipped value may reach a gradient.
        table[[0, 18, 19]] = torch.nan
        if weights is not None:
            weights[[0, 2, 5, 12]] = torch.nan
    results = []
    for sparse_grad in False, True:
        output = bags(backend, table, weights=weights, sparse_grad=sparse_grad, **options)
        cotangent = random(backend, *output.shape, dtype=output.dtype).detach()
        results.append([output, *torch.autograd.grad(output, inputs, cotangent)])
    dense, sparse = results
    assert named_rows(sparse[1]) == TOUCHED
    assert sparse[1].dtype == table.dtype
    sparse[1] = sparse[1].double().to_dense().to(table.dtype)
    torch.testing.assert_close(sparse, dense, rtol=8 * torch.finfo(table.dtype).eps, atol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("op", ["sum", "mean", "max", "min", "prod"])
def test_every_reduction_matches_its_dense_gradient(backend, op, weighted):
    weights = random(backend, len(ROWS)) if weighted else None
    check_against_dense(backend, random(backend, LENGTH, 4), weights, op=op)


@pytest.mark.parametrize("op", ["sum", "mean"])
@pytest.mark.parametrize("form", ["sorted", "unsorted", "groups"])
def test_every_form_of_ids(backend, form, op):
    table, weights = random(backend, LENGTH, 4), random(backend, len(ROWS))
    check_against_dense(backend, table, weights, op=op, form=form)


@pytest.mark.parametrize(
    ("stored", "weighted", "options"),
    [
        (torch.float16, None, {"op": "mean"}),
        (torch.bfloat16, torch.float32, {}),
        (torch.bfloat16, torch.bfloat16, {"dtype": torch.float32}),
        (torch.float16, torch.float16, {"op": "mean"}),
    ],
    ids=str,
)
def test_narrow_tables(backend, stored, weighted, options):
    weights = weighted and random(backend, len(ROWS), dtype=weighted)
    check_against_dense(backend, random(backend, LENGTH, 4, dtype=stored), weights, **options)


@on_cpu
@pytest.mark.parametrize(("row", "heads"), [((), ()), ((2, 3), ()), ((2, 3), (2,))], ids=str)
def test_rows_of_any_rank(backend, row, heads):
    check_against_dense(backend, random(backend, LENGTH, *row), random(backend, len(ROWS), *heads))


@pytest.mark.parametrize("kept", [[0], [69_999], range(300, 70_000, 7)], ids=str)
def test_padding_borrows_only_rows_that_were_read(backend, kept):
    rows, table = np.full(70_000, -1), random(backend, 100, 1)
    rows[kept] = np.array(kept) % 50 + 10
    offsets = backend.array([0, len(rows)])
    shoal.segment_sum(table, offsets=offsets, rows=backend.array(rows), sparse_grad=True).backward()
    assert named_rows(table.grad) == sorted(set(rows[kept]))
    assert table.grad.to_dense()[:, 0].tolist() == np.bincount(rows[kept], minlength=100).tolist()


@pytest.mark.parametrize(("length", "rows"), [(LENGTH, []), (LENGTH, [-1, 20]), (0, [0, 1])])
def test_a_batch_that_reads_nothing(backend, length, rows):
    table = random(backend, length, 4)
    bags(backend, table, rows=rows, sparse_grad=True).sum().backward()
    on_gpu = table.is_cuda and length and rows  # The host does not wait to learn that.
    assert named_rows(table.grad) == ([0] if on_gpu else [])
    assert torch.equal(table.grad.to_dense(), torch.zeros_like(table))


@pytest.mark.filterwarnings("ignore:Sparse invariant checks")  # from PyTorch's own Adagrad
@pytest.mark.parametrize("optimizer", ["SparseAdam", "Adagrad", "SGD"])
def test_training_matches_embedding_bag(backend, optimizer, monkeypatch):
    ours, theirs = random(backend, 50, 4), random(backend, 50, 4)
    step, rng = getattr(torch.optim, optimizer)([ours, theirs], lr=0.1), np.random.default_rng(0)
    # Each backward pass must run as a program, and so never get here.
    monkeypatch.setattr(backward._VJP, "_fallback", None)
    monkeypatch.setattr(backward._VJP, "call", backward._VJP._first_call)
    for count in range(8, 14):
        step.zero_grad()
        rows, offsets = backend.array(rng.integers(-1, 49, count)), backend.array([0, 3, count])
        rows[1] = -1
        loss = 0
        for mode in "sum", "mean":  # The table is used twice.
            function = getattr(shoal, f"segment_{mode}")
            loss += function(ours, offsets=offsets, rows=rows, sparse_grad=True).square().sum()
            options = {"mode": mode, "sparse": True, "include_last_offset": True, "padding_idx": 49}
            loss += embedding_bag(rows % 50, theirs, offsets, **options).square().sum()
        loss.backward()
        step.step()
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


@on_cpu
@pytest.mark.parametrize("op", ["sum", "mean", "max", "prod"])
@pytest.mark.parametrize("weighted", [False, True])
def test_nothing_has_the_size_of_the_table(backend, op, weighted):
    """The table claims 2**40 rows, of which only those that are read have memory."""
    memory = random(backend, LENGTH + 1, 4).detach()
    storage = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), memory.device, 2**44)
    table = torch.empty(0).set_(storage, 0, (2**40, 4)).requires_grad_()
    weights = random(backend, len(ROWS), dtype=torch.float64) if weighted else None
    bags(backend, table, op, weights=weights, sparse_grad=True).sum().backward()
    found = named_rows(table.grad)
    del table  # A failure must not print it.
    assert found == [*TOUCHED, 20]


@on_cpu
def test_the_gradient_outlives_its_batch(backend):
    table, rows = random(backend, LENGTH, 4), torch.tensor([3, 7])
    shoal.segment_sum(table, [0, 0], 1, rows=rows, sparse_grad=True).sum().backward()
    rows.zero_()
    assert named_rows(table.grad) == [3, 7]


@on_cpu
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_autograd(backend, mode):
    table = random(backend, LENGTH, 4)
    with mode():
        output = bags(backend, table, sparse_grad=True)
    assert not output.requires_grad
    assert torch.equal(output, bags(backend, table))


@on_cpu
def test_a_frozen_table_leaves_the_weights_their_gradient(backend):
    table, weights = random(backend, LENGTH, 4).detach(), random(backend, len(ROWS))
    outputs = (bags(backend, table, weights=weights, sparse_grad=x) for x in (True, False))
    assert torch.equal(*(torch.autograd.grad(output.sum(), weights)[0] for output in outputs))


@on_cpu
@pytest.mark.parametrize("op", ["sum", "mean"])
def test_second_derivatives_and_forward_mode(backend, op):
    table, weights = random(backend, LENGTH, 4), random(backend, len(ROWS))

    def derivatives(sparse_grad):
        output = bags(backend, table, op, weights=weights, sparse_grad=sparse_grad)
        first = torch.autograd.grad(output.square().sum(), (table, weights), create_graph=True)
        penalty = sum(each.to_dense().square().sum() for each in first)
        second = [each.to_dense() for each in torch.autograd.grad(penalty, (table, weights))]
        with forward_ad.dual_level():
            duals = [forward_ad.make_dual(x, x.detach().square()) for x in (table, weights)]
            output = bags(backend, duals[0], op, weights=duals[1], sparse_grad=sparse_grad)
            return *second, forward_ad.unpack_dual(output).tangent

    torch.testing.assert_close(derivatives(True), derivatives(False), rtol=1e-4, atol=1e-4)


@on_cpu
def test_a_table_must_be_a_leaf(backend):
    table = random(backend, LENGTH, 4)
    bags(backend, table, sparse_grad=True)  # Its program must not serve the calls below.
    for computed in table[:], table.half():
        with pytest.raises(shoal.UnsupportedError, match="pass the parameter itself"):
            bags(backend, computed, sparse_grad=True)


@on_cpu
def test_transforms_refuse_only_a_gradient(backend):
    table, arguments = random(backend, LENGTH, 4), {"rows": torch.tensor([3, 7])}

    def function(table):
        return shoal.segment_sum(table, torch.tensor([0, 0]), 1, sparse_grad=True, **arguments)

    assert torch.equal(torch.vmap(function)(table.detach()[None])[0], function(table))
    for call in (
        lambda: torch.func.jacrev(function)(table.detach()),
        lambda: torch.vmap(function)(table[None]),
        lambda: torch.autograd.functional.jacobian(function, table, vectorize=True),
    ):
        with pytest.raises(shoal.UnsupportedError, match=r"sparse_grad is True, but torch\.func"):
            call()


@on_cpu
def test_compile_runs_the_call_outside_its_graph(backend):
    table, offsets, rows = random(backend, LENGTH, 4), torch.tensor(OFFSETS), torch.tensor(ROWS)

    def loss(table):
        return shoal.segment_sum(table, offsets=offsets, rows=rows, sparse_grad=True).sin().sum()

    with pytest.raises(Exception, match="a compiled graph cannot return a sparse gradient"):
        torch.compile(loss, backend="aot_eager", fullgraph=True)(table)
    with torch.no_grad():
        assert torch.compile(loss, backend="aot_eager", fullgraph=True)(table) == loss(table)
    torch.compile(loss, backend="aot_eager")(table).backward()
    assert named_rows(table.grad) == TOUCHED
    assert torch.equal(table.grad.to_dense(), torch.autograd.grad(loss(table), table)[0].to_dense())
    torch.compiler.reset()


@on_cpu
@pytest.mark.parametrize("library", ["numpy", "dask.array"])
def test_arrays_without_gradients_only_check_the_keyword(library):
    table = importlib.import_module(library).asarray(np.float32([1, 2, 4]))
    output = shoal.segment_sum(table, [0, 0], 1, rows=[2, 0], sparse_grad=True)
    assert np.asarray(output).tolist() == [5]
    with pytest.raises(shoal.InvalidProblemError, match="sparse_grad is True, but rows was not"):
        shoal.segment_sum(table, [0, 0, 0], 1, sparse_grad=True)
    with pytest.raises(shoal.ShoalError, match="sparse_grad"):
        shoal.segment_sum(table, [0], 1, rows=[0], sparse_grad="yes")


def test_jax_refuses():
    import jax

    with pytest.raises(shoal.UnsupportedError, match="a gradient in JAX is always dense"):
        shoal.segment_sum(jax.numpy.ones(3), [0, 0], 1, rows=[2, 0], sparse_grad=True)
