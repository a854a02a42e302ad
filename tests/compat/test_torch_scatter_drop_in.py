"""Existing code can use the replacement for torch_scatter: imports, PyG and TorchScript."""

import inspect
import io
import subprocess
import sys
import types

import pytest
import torch

import shoal
from shoal.compat import install, torch_scatter
from shoal.compat.torch_scatter import scatter_add, scatter_max
from tests.support.processes import FRAMEWORKS, packages_after

pytestmark = [
    pytest.mark.frameworks("torch"),
    pytest.mark.backends("cpu", "cuda"),
    pytest.mark.filterwarnings("ignore:`torch.jit:DeprecationWarning"),
]

REDUCERS = ("", "_sum", "_add", "_mean", "_min", "_max")
SCATTER = "src index dim=-1 out=None dim_size=None"
SIGNATURES = {
    **{f"scatter{op}": SCATTER for op in (*REDUCERS, "_mul")},
    **{f"segment{op}_coo": "src index out=None dim_size=None" for op in REDUCERS},
    **{f"segment{op}_csr": "src indptr out=None" for op in REDUCERS},
    "gather_coo": "src index out=None",
    "gather_csr": "src indptr out=None",
    "scatter_softmax": "src index dim=-1 dim_size=None",
    "scatter_log_softmax": "src index dim=-1 eps=1e-12 dim_size=None",
    "scatter_logsumexp": f"{SCATTER} eps=1e-12",
    "scatter_std": f"{SCATTER} unbiased=True",
}
for _name in ("scatter", "segment_coo", "segment_csr"):
    SIGNATURES[_name] += " reduce=sum"

PYG = """
import sys, torch, shoal.compat
shoal.compat.install()
assert "torch_geometric" not in sys.modules
import torch_geometric
from torch_geometric.utils import scatter, segment
from torch_geometric.utils._scatter import scatter_argmax
from shoal.compat.torch_scatter import _operator

served, dispatch = [], _operator.dispatch
_operator.dispatch = lambda name, *rest: served.append(name) or dispatch(name, *rest)
src = torch.tensor([1.0, 3, 2], dtype=torch.float64, device=sys.argv[1], requires_grad=True)
index, ptr = (torch.tensor(values, device=src.device) for values in ([0, 0, 1], [0, 2, 3]))
assert segment(src, ptr, "max").tolist() == [3, 2]
assert scatter_argmax(src, index).tolist() == [1, 2]
assert scatter(src, index, reduce="min").tolist() == [1, 2]
assert served == ["segment_csr", "scatter_max"] + ["scatter"] * src.is_cuda, served
scripted = torch.jit.script(torch_geometric.nn.aggr.MaxAggregation())
assert "shoal_scatter::call" in str(scripted.inlined_graph)
assert scripted(src, ptr=ptr, dim=0).tolist() == [3, 2]
"""


@pytest.fixture
def modules():
    """Yield `sys.modules` without PyG's detection, and undo `install` afterwards."""
    detection = sys.modules.pop("torch_geometric.typing", None)
    yield sys.modules
    for name in [name for name in sys.modules if name.partition(".")[0] == "torch_scatter"]:
        del sys.modules[name]
    sys.modules.pop("torch_geometric.typing", None)
    if detection:
        sys.modules["torch_geometric.typing"] = detection


def test_install_serves_every_form_of_import(modules):
    install()
    install()
    import torch_scatter as found
    from torch_scatter.composite import scatter_softmax
    from torch_scatter.composite.std import scatter_std
    from torch_scatter.scatter import scatter_mean
    from torch_scatter.segment_coo import gather_coo
    from torch_scatter.segment_csr import gather_csr
    from torch_scatter.utils import broadcast

    assert found is torch_scatter
    assert found.__version__ == "2.1.2"
    assert broadcast is found.utils.broadcast
    for function in (found.scatter, scatter_softmax, scatter_std, scatter_mean):
        assert function is getattr(found, function.__name__)
    assert (gather_coo, gather_csr) == (found.gather_coo, found.gather_csr)


def test_install_leaves_another_torch_scatter_in_place(modules):
    other = modules["torch_scatter"] = types.ModuleType("torch_scatter")
    with pytest.raises(shoal.InvalidProblemError, match="before anything imports it"):
        install()
    assert modules["torch_scatter"] is other
    assert "torch_scatter.utils" not in modules


def test_install_warns_if_pyg_has_already_looked(modules):
    modules["torch_geometric.typing"] = types.ModuleType("torch_geometric.typing")
    with pytest.warns(UserWarning, match="before importing torch_geometric"):
        install()
    assert modules["torch_scatter"] is torch_scatter


def test_importing_compat_loads_no_framework():
    assert not packages_after("import shoal.compat") & {*FRAMEWORKS, "torch_scatter"}


@pytest.mark.torchscript
def test_pyg_finds_and_uses_it(backend):
    done = subprocess.run([sys.executable, "-c", PYG, backend.device], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name):
    parameters = inspect.signature(getattr(torch_scatter, name)).parameters.values()
    words = [p.name if p.default is p.empty else f"{p.name}={p.default}" for p in parameters]
    assert " ".join(words) == SIGNATURES[name]


@pytest.mark.parametrize("name", SIGNATURES)
@pytest.mark.torchscript
def test_script_gives_the_same_bits(backend, name):
    src = backend.array([0.3, -1.7, 2.9, 0.1]).requires_grad_()
    index = backend.array([0, 1, 1, 3, 4] if name.endswith("csr") else [0, 0, 0, 2])

    def results(function):
        result = function(src, index)
        result = result if isinstance(result, tuple) else (result,)
        return *result, *torch.autograd.grad(result[0].square().sum(), src)

    function = getattr(torch_scatter, name)
    with shoal.options(deterministic=True):
        expected, scripted = results(function), results(torch.jit.script(function))
    torch.testing.assert_close(scripted, expected, rtol=0, atol=0)


def layer(src, index):
    """Reads `out` on both sides of a call whose result is dropped."""
    out = src.new_ones(src.size(0))
    before = out * 2
    scatter_add(src, index, out=out)
    return out * 2 + before + scatter_max(src, index, dim_size=src.size(0))[0]


@pytest.mark.parametrize("how", ["script", "trace"])
@pytest.mark.torchscript
def test_saved_script_keeps_the_write_to_out(backend, how):
    example = backend.array([7.0, 8]), backend.array([1, 1])
    compiled = torch.jit.script(layer) if how == "script" else torch.jit.trace(layer, example)
    torch.jit.save(compiled, file := io.BytesIO())
    loaded = torch.jit.load(io.BytesIO(file.getvalue()))
    for _ in range(3):  # it is optimized after the first runs
        assert loaded(backend.array([1.0, 2, 4]), backend.array([2, 0, 2])).tolist() == [10, 4, 18]


def test_compiled_call_reads_an_omitted_size_each_time(backend):
    compiled = torch.compile(lambda *operands: scatter_add(*operands) + 1, backend="eager")
    src = backend.array([1.0, 2])
    assert compiled(src, backend.array([0, 0])).tolist() == [4]
    assert compiled(src, backend.array([2, 0])).tolist() == [3, 1, 2]


def test_compiles_whole_when_the_size_is_given(backend):
    def call(src, index):
        return scatter_add(src, index, dim_size=3) + scatter_max(src, index, dim_size=3)[0]

    src, index = backend.array([1.0, 2, 4]).requires_grad_(), backend.array([2, 0, 2])
    result = torch.compile(call, fullgraph=True, backend="aot_eager")(src, index)
    result.sum().backward()
    assert (result.tolist(), src.grad.tolist()) == ([4, 0, 9], [1, 2, 2])


@pytest.mark.torchscript
def test_broadcast_can_be_scripted(backend):
    broadcast = torch.jit.script(torch_scatter.utils.broadcast)
    assert broadcast(backend.array([1, 2]), torch.empty(2, 2), -2).tolist() == [[1, 1], [2, 2]]
