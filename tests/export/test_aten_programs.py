"""Decomposed programs: dynamic shapes, checks of values, and what `decompose` refuses."""

import doctest
from pathlib import Path

import pytest
import torch
from torch.export import Dim
from torch.utils._pytree import tree_leaves

import shoal
from shoal._core.primitive import PRIMITIVES
from shoal.export import aten
from shoal.export.aten._programs import WITHOUT_RULE
from tests.support import exporting
from tests.support.checks import refused
from tests.support.decompositions import onnx_session, run_onnx
from tests.support.exporting import Module, reloaded

pytestmark = pytest.mark.backends("cpu")


def export(function, *inputs, rows=Dim.DYNAMIC):
    return exporting.export(Module(function), inputs, [{0: rows}] * len(inputs))


def problem(num_rows, num_segments):
    """Return rows with ties and NaN, ids that may be out of range, and a row for each segment."""
    generator = torch.Generator().manual_seed(num_rows)
    x = torch.randint(-3, 4, (num_rows, 2), generator=generator).float()
    x[3::7, 0] = torch.nan
    ids = torch.randint(-1, num_segments + 1, (num_rows,), generator=generator)
    return x, ids, torch.randn(num_segments, 2, generator=generator)


def offsets(ids, table):
    return shoal.ids_to_offsets(ids, table.shape[0])


def wide(ids):
    return ids[:, None].expand(-1, 2)


FUNCTIONS = {
    "mean": lambda x, i, t: shoal.segment_mean(x.T, i, t.shape[0], axis=1, skip_nan=True),
    "max": lambda x, i, t: shoal.segment_max(x, offsets=offsets(i, t), return_indices=True),
    "prod": lambda x, i, t: shoal.segment_prod(x, shoal.group(i, t.shape[0])),
    "fused": lambda x, i, t: shoal.segment_sum(t, i.flip(0), t.shape[0], rows=i, weights=x[:, 1]),
    "inferred_size": lambda x, i, t: shoal.segment_last(x, i),
    "std": lambda x, i, t: shoal.segment_std(x, i, t.shape[0]),
    "softmax": lambda x, i, t: shoal.segment_softmax(x, i, t.shape[0]),
    "attention": lambda x, i, t: shoal.segment_attention(t, x, x, i),
    "gather": lambda x, i, t: shoal.gather(t, 0, wide(i)),
    "scatter": lambda x, i, t: shoal.scatter_reduce(t, 0, wide(i), x, "min"),
    "sort": lambda x, i, t: shoal.sort(x, 0, descending=True),
    "search": lambda x, i, t: shoal.searchsorted(offsets(i, t), i),
    "segment_sort": lambda x, i, t: shoal.segment_sort(x, i, t.shape[0]),
    "segment_topk": lambda x, i, t: shoal.segment_topk(x, 2, i, t.shape[0]),
    "rank": lambda x, i, t: shoal.segment_rank(x, i, t.shape[0], method="min"),
    "median": lambda x, i, t: shoal.segment_median(x, i, t.shape[0]),
    "cumsum": lambda x, i, t: shoal.segment_cumsum(x, i, t.shape[0], reverse=True),
    "padding": lambda x, i, t: shoal.from_padded(
        shoal.to_padded(x, i, t.shape[0], max_length=3)[0], i
    ),
    "histogram": lambda x, i, t: shoal.histogram(x[:, 0], 3, (-2.1, 2.3)),
    "unique": lambda x, i, t: shoal.unique(i, return_counts=True),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.pooled
def test_a_saved_program_and_its_onnx_model_take_other_sizes(name):
    function = FUNCTIONS[name]
    program = export(function, *problem(9, 4), rows=Dim.DYNAMIC(max=100))
    program = reloaded(aten.decompose(program))
    assert "ops.shoal" not in program.graph_module.code
    assert "namedtuple" not in str(program.call_spec)
    module, session = program.module(), onnx_session(program)
    for sizes in (40, 7), (3, 11), (1, 1), (0, 3), (5, 0), (0, 0):
        inputs = problem(*sizes)
        expected = tree_leaves(function(*inputs))
        for got in tree_leaves(module(*inputs)), run_onnx(session, *inputs):
            torch.testing.assert_close(got, expected, equal_nan=True)


@pytest.mark.pooled
def test_onnx_keeps_float64_constants_exact():
    def function(x, ids):
        edges = shoal.histogram(x, 3, (1e-9, 3 + 1e-6))[1]
        attended = shoal.segment_attention(*[x[:, None]] * 3, ids, scale=1 + 1e-6)
        return edges, attended, shoal.segment_max(x, ids, 3, fill_value=1e-300)

    inputs = torch.tensor([0.5, 1, 2], dtype=torch.float64), torch.tensor([0, 0, 2])
    session = onnx_session(aten.decompose(torch.export.export(Module(function), inputs)))
    torch.testing.assert_close(run_onnx(session, *inputs), function(*inputs), rtol=1e-14, atol=0)


ONES = torch.ones(4)
REJECTED = {
    "offsets must not decrease": (lambda x: shoal.segment_sum(ONES, offsets=x), [0, 3, 1]),
    "lengths must not be negative": (shoal.lengths_to_offsets, [1, -1, 1]),
    "lengths has a sum above": (shoal.lengths_to_offsets, [2**62, 2**62, 2**62]),
    "sorter is out of range": (lambda x: shoal.searchsorted(x, ONES, sorter=x), [0, 1, 3]),
    "must not decrease or hold NaN": (lambda x: shoal.histogram(ONES, x)[0], [0, 2, 1]),
    "bins must be monotonic": (lambda x: shoal.digitize(ONES, x), [0, 2, 1]),
}


@pytest.mark.parametrize("words", REJECTED)
@pytest.mark.pooled
def test_a_value_that_shoal_rejects_fails_in_torch_and_in_onnx(words):
    (function, values), valid = REJECTED[words], torch.arange(3)
    program = aten.decompose(torch.export.export(Module(function), (valid,)))
    with pytest.raises(RuntimeError, match=words):
        program.module()(torch.tensor(values))
    session = onnx_session(program)
    torch.testing.assert_close(run_onnx(session, valid), [program.module()(valid)])
    with pytest.raises(Exception, match="out of data bounds"):
        run_onnx(session, torch.tensor(values))


@pytest.mark.parametrize(
    "function",
    [shoal.searchsorted, lambda x, _: shoal.segment_cumsum(x, 0 * x, 1)],
    ids=["search", "scan"],
)
@pytest.mark.pooled
def test_onnx_refuses_a_size_that_needs_more_passes_than_its_maximum(function):
    given = [(torch.arange(size), torch.arange(size)) for size in (3, 5)]
    program = export(function, *given[0], rows=Dim("rows", max=3))
    session = onnx_session(aten.decompose(program))
    torch.testing.assert_close(run_onnx(session, *given[0]), [function(*given[0])])
    with pytest.raises(Exception, match="out of data bounds"):
        run_onnx(session, *given[1])


@pytest.mark.pooled
def test_a_model_with_parameters_needs_no_residuals():
    class Scaled(torch.nn.Linear):
        def forward(self, x, ids):
            x = super().forward(x)
            return shoal.segment_cummax(x, ids, 4), shoal.segment_median(x, ids, 4)

    model, inputs = Scaled(2, 2), problem(9, 4)[:2]
    program = aten.decompose(torch.export.export(model, inputs))
    with torch.no_grad():
        torch.testing.assert_close(program.module()(*inputs), model(*inputs), equal_nan=True)


@pytest.mark.pooled
def test_a_vmap_needs_no_residuals():
    def function(x, ids):
        return shoal.segment_median(x, ids, 4), shoal.segment_attention(x[:4], x, x, ids)

    inputs = [torch.stack([x, x.flip(0)]) for x in problem(9, 4)[:2]]
    module = aten.decompose(exporting.export(Module(torch.vmap(function)), inputs)).module()
    expected = tuple(map(torch.stack, zip(*map(function, *inputs), strict=True)))
    torch.testing.assert_close(module(*inputs), expected, equal_nan=True)


@pytest.mark.pooled
def test_the_original_program_keeps_its_operators():
    program = export(FUNCTIONS["softmax"], *problem(9, 4))
    aten.decompose(program)
    assert "ops.shoal.segment_normalize" in program.run_decompositions().graph_module.code


@pytest.mark.pooled
def test_the_table_combines_with_the_default_one_and_reaches_branches():
    def function(x, ids, table):
        branches = (lambda: shoal.gather(table, 0, wide(ids))), lambda: x.clone()
        return torch.cond(table.sum() < 100, *branches)

    inputs, table = problem(9, 4), torch.export.default_decompositions()
    table.update(aten.decomposition_table())
    program = torch.export.export(Module(function), inputs).run_decompositions(table)
    assert "ops.shoal" not in program.graph_module.print_readable(print_output=False)
    torch.testing.assert_close(program.module()(*inputs), FUNCTIONS["gather"](*inputs))


def test_an_operator_without_a_decomposition_is_named_with_its_function():
    def function(x, ids, table):
        return shoal.segment_attention(table, x, x, ids, dropout=0.5, seed=1)

    program = export(function, *problem(9, 4))
    with refused(shoal.UnsupportedError, "decompose", "shoal::dropout_mask", "segment_attention"):
        aten.decompose(program)


def test_groups_as_an_input_are_refused():
    x, ids, _ = problem(9, 4)
    program = torch.export.export(Module(shoal.segment_sum), (x, shoal.group(ids, 4)))
    with refused(shoal.UnsupportedError, "decompose", "Groups", "inside the model"):
        aten.decompose(program)


def test_a_module_is_refused():
    with refused(shoal.UnsupportedError, "decompose", "Linear", "torch.export.export"):
        aten.decompose(torch.nn.Linear(1, 1))


@pytest.mark.every_case
@pytest.mark.parametrize("name", aten.__all__)
def test_the_example_in_a_docstring(name):
    (example,) = doctest.DocTestFinder().find(getattr(aten, name), globs={"shoal": shoal})
    assert doctest.DocTestRunner().run(example).failed == 0


def test_the_guide_lists_exactly_the_operators_without_a_decomposition():
    decomposed = {operator.name() for operator in aten.decomposition_table()}
    assert {name for name in PRIMITIVES if f"shoal::{name}" not in decomposed} == set(WITHOUT_RULE)
    guide = (Path(__file__).parents[2] / "docs/guides/export-without-shoal.md").read_text("utf-8")
    listed = [line for line in guide.splitlines() if line.startswith("| `shoal::")]
    assert listed == [f"| `shoal::{name}` | {source} |" for name, source in WITHOUT_RULE.items()]
