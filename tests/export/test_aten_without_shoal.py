"""Converted PyG models, decomposed and then run in a process that cannot import shoal."""

import numpy as np
import pytest
import torch
from torch.export import Dim

from shoal.export import aten
from tests.support.processes import python

pytestmark = [pytest.mark.backends("cpu"), pytest.mark.torchscript]

SIZES = (50, 400), (7, 3), (1, 1), (4, 0)
IN_ONNX_RUNTIME = """
    import sys
    sys.modules["shoal"] = sys.modules["torch"] = None
    import numpy as np, onnxruntime
    session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
    def run(x, edge_index):
        return session.run(None, {"x": x, "edge_index": edge_index})[0]
"""
IN_TORCH = """
    import sys
    sys.modules["shoal"] = sys.modules["torch_geometric"] = None
    import numpy as np, torch
    module = torch.export.load(f"{folder}/model.pt2").module()
    def run(*arrays):
        return module(*map(torch.from_numpy, arrays)).detach().numpy()
"""
COMPARE = """
    import glob
    for path in sorted(glob.glob(f"{folder}/*.npz")):
        case = np.load(path)
        x, edge_index = case["x"], case["edge_index"]
        np.testing.assert_allclose(run(x, edge_index), case["expected"], atol=1e-5)
        print("equal")
    try:
        run(np.ones((3, 8), "float32"), np.array([[0, -1], [1, 2]]))
    except Exception as error:
        print("refused" if "out of" in str(error) else error)
"""


def graph(num_nodes, num_edges):
    return torch.randn(num_nodes, 8), torch.randint(num_nodes, (2, num_edges))


def decomposed(model):
    from shoal.compat import pyg

    shapes = {0: Dim("nodes")}, {1: Dim("edges")}
    program = torch.export.export(pyg.convert(model), graph(20, 60), dynamic_shapes=shapes)
    assert "ops.shoal" in program.graph_module.code
    return aten.decompose(program)


def save_cases(model, folder):
    for at, sizes in enumerate(SIZES):
        x, edge_index = graph(*sizes)
        expected = model(x, edge_index).detach()
        np.savez(folder / f"{at}.npz", x=x, edge_index=edge_index, expected=expected)


def test_a_gat_runs_on_other_sizes_without_shoal(tmp_path):
    from torch_geometric.nn import GAT

    torch.manual_seed(0)
    model = GAT(8, 16, num_layers=2, out_channels=3, heads=2, dropout=0.5).eval()
    save_cases(model, tmp_path)
    program = decomposed(model)
    torch.export.save(program, tmp_path / "model.pt2")
    torch.onnx.export(program, f=tmp_path / "model.onnx", dynamo=True, verbose=False)
    for runtime in IN_ONNX_RUNTIME, IN_TORCH:
        printed = python(f"folder = {str(tmp_path)!r}", runtime, COMPARE)
        assert printed.split() == ["equal"] * len(SIZES) + ["refused"]


LAYERS = {
    "GCNConv": {},
    "SAGEConv": {},
    "GATv2Conv": {"heads": 2},
    "TransformerConv": {"heads": 2},
    "GraphConv": {"aggr": "max"},
    "ResGatedGraphConv": {"aggr": ["sum", "mean", "std", "min", "max"], "root_weight": False},
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_decomposed_layer_equals_the_original(name):
    from torch_geometric import nn

    torch.manual_seed(0)
    layer = getattr(nn, name)(8, 4, bias=False, **LAYERS[name]).eval()
    cases = [(inputs := graph(*sizes), layer(*inputs)) for sizes in SIZES]
    module = decomposed(layer).module()
    for inputs, expected in cases:
        torch.testing.assert_close(module(*inputs), expected, atol=1e-4, rtol=1e-4)
