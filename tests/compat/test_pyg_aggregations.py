"""Compare `Aggregation`, and the classes that `convert` gives to PyG's modules, with PyG's own."""

import copy
import pickle

import pytest
import torch
from torch_geometric import nn, utils
from torch_geometric.nn.aggr.fused import FusedAggregation
from torch_geometric.nn.resolver import aggregation_resolver

import shoal
from shoal._ops.segment.cuda import tuning
from shoal.compat import pyg
from shoal.compat.pyg import aggr
from shoal.compat.pyg._convert_modules import replacement
from tests.support.pyg_results import assert_same, values

pytestmark = [pytest.mark.frameworks("torch"), pytest.mark.backends("cpu", "cuda")]
with_emulator = pytest.mark.backends("cpu", "emulator", "cuda")

ROWS, GROUPS = 60, 9
SIMPLE = ["sum", "mean", "max", "min", "mul", "var", "std"]
SCALERS = ["identity", "amplification", "attenuation", "linear", "inverse_linear"]
DEGREES = torch.tensor([1, 3, 4, 2])
NAMED = [
    *((name, {}) for name in [*SIMPLE, "median", "softmax"]),
    ("var", {"semi_grad": True}),
    ("std", {"semi_grad": True}),
    ("median", {"fill_value": 7.0}),
    ("softmax", {"t": 0.3, "semi_grad": True}),
    ("softmax", {"t": 2.0, "learn": True}),
    *(
        ("quantile", {"q": q, "interpolation": method, "fill_value": -2.0})
        for method in ("linear", "lower", "higher", "nearest", "midpoint")
        for q in (0.5, [0.0, 0.6, 0.7, 1.0])
    ),
]
COMPOSITE = {
    "power": lambda: nn.PowerMeanAggregation(2.0, learn=True),
    "multi": lambda: nn.MultiAggregation([*SIMPLE, "median", "softmax"]),
    "semi": lambda: nn.MultiAggregation(["std", "var"], [{"semi_grad": True}, {}], mode="sum"),
    "semi_var": lambda: nn.MultiAggregation(["std", "var"], [{}, {"semi_grad": True}]),
    "repeated": lambda: nn.MultiAggregation(["mean", "mean", "max"]),
    "pna": lambda: nn.DegreeScalerAggregation(
        ["mean", "min", "max", "std"], SCALERS, DEGREES, True
    ),
    "one_scaler": lambda: nn.DegreeScalerAggregation("sum", "linear", DEGREES),
    "gate": lambda: nn.AttentionalAggregation(torch.nn.Linear(4, 1), torch.nn.Linear(4, 2)),
    "gates": lambda: nn.AttentionalAggregation(nn.MLP([4, 4], norm=None)),
}
# Most rows have 4 elements, because each width compiles its own kernels.
LAYOUTS = [((ROWS, 4), -2), ((ROWS, 2, 2), 0), ((2, ROWS, 2), -2), ((4, ROWS), -1)]


@pytest.fixture
def index(backend):
    """Group 3 and the last are empty. PyG's quantiles fail if the first is."""
    torch.manual_seed(0)
    found = torch.randint(GROUPS - 2, (ROWS,))
    return (found + (found >= 3)).to(backend.device)


def converted(module):
    module = copy.deepcopy(module)
    for part in module.modules():
        part.__class__ = replacement(part) or type(part)
    return module


def compare(theirs, *args, **options):
    theirs = theirs.to(args[0].device)
    assert_same(converted(theirs), theirs, *args, **options)


@pytest.mark.parametrize(("name", "options"), NAMED, ids=str)
def test_each_named_aggregation(backend, index, name, options):
    theirs = aggregation_resolver(name, **options).to(backend.device)
    ours = pyg.Aggregation(name, **options).to(backend.device)
    ours.load_state_dict(theirs.state_dict())
    assert type(converted(theirs)).__module__ == "shoal.compat.pyg.aggr"
    for shape, dim in LAYOUTS:
        x = values(backend, *shape)
        for module in ours, converted(theirs):
            assert_same(module, theirs, x, index, dim_size=GROUPS, dim=dim)


@pytest.mark.parametrize("name", COMPOSITE)
def test_each_composite_aggregation(backend, index, name):
    for shape, dim in ((ROWS, 4), -2), ((ROWS, 1, 4), 0), ((1, ROWS, 4), -2):
        compare(COMPOSITE[name]().double(), values(backend, *shape), index, None, GROUPS, dim)


@pytest.mark.parametrize("name", ["sum", "mean", "max", "var", "std", "softmax", ["max", "std"]])
def test_groups_given_by_ptr_or_not_at_all(backend, index, name):
    theirs, x = aggregation_resolver(name), values(backend, ROWS, 4)
    index, ptr = index.sort().values, shoal.ids_to_offsets(index, GROUPS)
    for groups in {"ptr": ptr}, {"index": index, "ptr": ptr}, {}:
        compare(theirs, x, **groups)


@pytest.mark.parametrize("name", [*SIMPLE, "softmax", SIMPLE], ids=str)
def test_no_rows(backend, index, name):
    for size in 0, 3:
        compare(aggregation_resolver(name), values(backend, 0, 4), index[:0], dim_size=size)


def test_quantiles_of_empty_groups_at_the_start(backend, index):
    module = pyg.Aggregation("quantile", q=[0.2, 0.5], fill_value=5.0).to(backend.device)
    x = values(backend, ROWS, 4)
    assert module(x, index + 1)[0].eq(5).all()
    assert module(x[:0], index[:0], dim_size=2).tolist() == [[5.0] * 8] * 2


@pytest.mark.backends("cpu")
def test_quantiles_stay_precise_where_the_positions_of_pyg_do_not(backend):
    x, ptr = torch.arange(2**22 + 2.0).double(), torch.tensor([0, 2**22, 2**22 + 2])
    out = pyg.Aggregation("quantile", q=0.1)(x, ptr=ptr, dim=0)
    assert out[1].item() == pytest.approx(2**22 + 0.1, abs=1e-3)


def test_nan_is_sorted_last_by_a_median(backend):
    x = torch.tensor([1.0, torch.nan, 2.0], device=backend.device).double()[:, None].repeat(1, 4)
    compare(nn.MedianAggregation(), x)


@with_emulator
@pytest.mark.parametrize("sorts", [False, True])
@pytest.mark.parametrize("name", ["max", ["sum", "mean", "min", "max", "std"]], ids=str)
def test_ties_share_their_gradient(backend, index, retune, name, sorts):
    """Sparse values make some maxima 0, where PyG counts one more tie."""
    if sorts:
        retune(tuning, SINGLE_LAUNCH_UNSORTED_ROWS=0, SINGLE_LAUNCH_ROWS=0)
    x = (values(backend, ROWS, 4, tied=True) * (torch.rand(ROWS, 4) < 0.3).to(index)).detach()
    compare(aggregation_resolver(name), x.requires_grad_(), index, dim_size=GROUPS)


@pytest.mark.exhaustive
@with_emulator
@pytest.mark.parametrize("shape", [(ROWS,), (ROWS, 2, 35)], ids=str)
def test_narrow_and_wide_rows(backend, index, shape):
    for name in ["min", "max", "std"], "median", "softmax":
        compare(aggregation_resolver(name), values(backend, *shape), index, None, GROUPS, 0)


@with_emulator
def test_rows_outside_ptr_get_no_gradient(backend):
    x = torch.ones(5, 4, dtype=torch.float64, device=backend.device, requires_grad=True)
    pyg.Aggregation("max")(x, ptr=torch.tensor([1, 3], device=backend.device)).sum().backward()
    assert x.grad[:, 0].tolist() == [0, 0.5, 0.5, 0, 0]


@pytest.mark.parametrize("names", [["min"], ["sum", "max", "var"]], ids=str)
def test_higher_derivatives_and_transforms(backend, index, names):
    module = aggr.MultiAggregation(names)
    x = values(backend, 12, 4)

    def run(x):
        return module(x, index[:12], dim_size=GROUPS)

    options = {"fast_mode": True, "nondet_tol": 1e-9}
    assert torch.autograd.gradcheck(run, x, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(run, x, check_fwd_over_rev=True, **options)
    gradient = torch.func.grad(lambda x: run(x).square().sum())
    torch.testing.assert_close(torch.vmap(gradient)(torch.stack([x, -x]))[1], gradient(-x))


@pytest.mark.parametrize("name", ["max", "var"])
def test_a_result_may_be_changed_in_place(backend, index, name):
    ours, theirs = pyg.Aggregation(name), aggregation_resolver(name)
    x = values(backend, ROWS, 4)
    assert_same(lambda x: ours(x, index).mul_(2), lambda x: theirs(x, index) * 2, x)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_a_small_standard_deviation(backend, dtype):
    """In float16, the square root of PyG's floor rounds up, and so is not replaced by 0."""
    for other in 1.0, 1.004, 1.5:
        x = torch.tensor([[1.0], [other]], dtype=dtype, device=backend.device, requires_grad=True)
        ours, theirs = pyg.Aggregation("std"), nn.StdAggregation()
        torch.testing.assert_close(ours(x), theirs(x))
        assert_same(ours, theirs, x)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["mean", "var", "median", "softmax", ["sum", "max", "std"]])
def test_integers(backend, index, name):
    compare(aggregation_resolver(name), index.flip(0)[:, None], index)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["pna", "gate", "softmax", "quantile"])
def test_dtypes_under_autocast(backend, index, name):
    makers = COMPOSITE | {
        "softmax": lambda: nn.SoftmaxAggregation(learn=True, channels=4),
        "quantile": lambda: nn.QuantileAggregation(0.3),
    }
    theirs, x = makers[name]().to(backend.device), values(backend, ROWS, 4).bfloat16()
    with torch.autocast(index.device.type, torch.bfloat16):
        found, dtype = converted(theirs)(x, index), theirs(x, index).dtype
    assert found.dtype == dtype
    torch.testing.assert_close(found.float(), theirs(x.float(), index), rtol=0.03, atol=0.03)


def test_what_shoal_cannot_run_is_left_to_pyg(backend, index):
    x = values(backend, ROWS, 4)
    compare(nn.SumAggregation(), x.cdouble(), index)
    compare(nn.SumAggregation(), x, index[:1])
    module = converted(COMPOSITE["pna"]()).to("meta")
    assert module(x.to("meta"), index.to("meta"), dim_size=GROUPS).shape == (GROUPS, 80)


def test_only_exact_types_are_replaced(backend):
    class Mine(nn.SumAggregation):
        pass

    for module in Mine(), aggr.SumAggregation(), nn.LSTMAggregation(2, 2), torch.nn.ReLU():
        assert replacement(module) is None
    assert replacement(FusedAggregation(["sum"])) is aggr.FusedAggregation


def test_the_hooks_of_parts_still_run(backend, index):
    theirs = nn.MultiAggregation(["sum", "max", "min", "std"])
    for part in theirs.aggrs[1], theirs.aggrs[3].var_aggr:
        part.register_forward_hook(lambda module, args, out: out * 3)
    compare(theirs, values(backend, ROWS, 2, 2), index, dim=0)


def test_a_converted_module_is_pickled_under_public_names(backend, index):
    theirs = nn.MultiAggregation([COMPOSITE["pna"](), "median", "softmax"]).to(backend.device)
    stored = pickle.dumps([converted(theirs), converted(nn.TopKPooling(4))])
    assert b"shoal.compat.pyg._" not in stored
    ours = pickle.loads(stored)[0]
    assert repr(ours) == repr(theirs)
    assert_same(ours, theirs, values(backend, ROWS, 4), index)


@pytest.mark.exhaustive
@pytest.mark.parametrize("make", [COMPOSITE["pna"], nn.MaxAggregation], ids=["pna", "max"])
def test_a_converted_module_compiles(backend, index, make):
    theirs = make().to(backend.device)
    ours = torch.compile(converted(theirs), backend="aot_eager", fullgraph=True)
    assert_same(ours, theirs, values(backend, ROWS, 2, 2), index, dim_size=GROUPS, dim=0)


@pytest.fixture
def edges(index):
    return torch.stack([index, index.flip(0)])


@pytest.mark.parametrize("layer", [nn.FastRGCNConv, nn.RGCNConv])
@pytest.mark.parametrize("name", ["add", "mean"])
def test_relational_layers_take_an_aggregation(backend, edges, layer, name):
    theirs = layer(4, 4, 3, aggr=name).double().to(backend.device)
    ours = layer(4, 4, 3, aggr=pyg.Aggregation(name)).double().to(backend.device)
    ours.load_state_dict(theirs.state_dict())
    stored = pickle.dumps(ours)
    assert b"shoal.compat.pyg._" not in stored
    for each in ours, pickle.loads(stored):
        assert_same(each, theirs, values(backend, GROUPS, 4), edges, edges.sum(0) % 3)


def test_a_sparse_matrix_does_not_bypass_the_aggregation(backend, edges):
    layer, calls = nn.SimpleConv(pyg.Aggregation("mean")), []
    layer.aggr_module.register_forward_hook(lambda *_: calls.append(1))
    layer(values(backend, GROUPS, 4), utils.to_torch_csr_tensor(edges, size=GROUPS))
    assert calls == [1]


def test_a_learned_temperature_is_reset_with_its_layer(backend):
    layer = nn.SimpleConv(pyg.Aggregation("softmax", t=0.5, learn=True, channels=2))
    layer.aggr_module.t.data.zero_()
    layer.reset_parameters()
    assert layer.aggr_module.t.tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [("sum", {"q": 0.5}, "'q'"), ("quantile", {}, "'q'"), ("quantile", {"q": 2}, "range")],
)
def test_bad_options(backend, name, options, words):
    with pytest.raises(shoal.ShoalError, match=words):
        pyg.Aggregation(name, **options)


@pytest.mark.parametrize("layer", [nn.TopKPooling, nn.SAGPooling])
@pytest.mark.parametrize(
    "options", [{"ratio": 0.3}, {"ratio": 5}, {"ratio": 1.0}, {"min_score": 0.15}], ids=str
)
def test_top_k_pooling(backend, index, layer, options):
    theirs, x = layer(4, **options).double(), values(backend, ROWS, 4)
    edges = torch.randint(ROWS, (2, 200)).to(backend.device)
    for batch in index.sort().values, index, None:
        compare(theirs, x, edges, batch=batch)
    compare(theirs, x[:0], edges[:, :0], batch=index[:0])


def test_top_k_pooling_of_tied_scores(backend, index):
    x, edges = values(backend, ROWS, 1, tied=True), torch.randint(ROWS, (2, 200)).to(index)
    compare(nn.TopKPooling(1).double(), x, edges, batch=index.sort().values)
