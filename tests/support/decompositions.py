"""Runs the operators that a function calls through their decompositions, or in ONNX Runtime."""

import ctypes

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from shoal.export import aten
from tests.support.backends import Backend

HOST = Backend("cpu", "torch")


class Decomposing(TorchDispatchMode):
    """Runs the decomposition of each operator of shoal that has one, and records the calls.

    With `results`, an iterator, it returns the next of those instead.
    """

    def __init__(self, results=None):
        super().__init__()
        self.table, self.results = aten.decomposition_table(), results
        self.calls, self.missing = [], set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator in self.table:
            self.calls.append((operator, *args))
            return next(self.results) if self.results else self.table[operator](*args)
        if operator.namespace == "shoal":
            self.missing.add(operator.name())
        return operator(*args, **(kwargs or {}))


class Replay(torch.nn.Module):
    """Repeats recorded calls. Their tensors are its inputs, so that nothing is precomputed."""

    def __init__(self, calls):
        super().__init__()
        self.calls = calls

    def inputs(self):
        return tuple(x.clone() for call in self.calls for x in call[1] if x is not None)

    def forward(self, *tensors):
        given = iter(tensors)
        return [
            operator([x if x is None else next(given) for x in inputs], *rest)
            for operator, inputs, *rest in self.calls
        ]


def onnx_session(program):
    import onnxruntime

    model = torch.onnx.export(program, dynamo=True, verbose=False).model_proto
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run_onnx(session, *tensors):
    """Pass tensors as raw memory, because ONNX Runtime does not convert bfloat16 to NumPy's."""
    from onnx import helper
    from onnxruntime import OrtValue

    def to_onnx(array):
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        return OrtValue.ortvalue_from_numpy_with_onnx_type(array, dtype)

    def from_onnx(value):
        array = np.empty(value.shape(), helper.tensor_dtype_to_np_dtype(value.element_type()))
        if array.size:
            ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
        return HOST.array(array)

    arrays = [np.array(HOST.numpy(x.contiguous()), order="C") for x in tensors]
    feeds = {x.name: to_onnx(array) for x, array in zip(session.get_inputs(), arrays, strict=True)}
    return [from_onnx(value) for value in session.run_with_ort_values(None, feeds)]


def results_in_onnx(calls):
    """Export recorded calls as one program, and return what each gives in ONNX Runtime."""
    replay = Replay(calls)
    program = aten.decompose(torch.export.export(replay, replay.inputs()))
    return program.call_spec.out_spec.unflatten(run_onnx(onnx_session(program), *replay.inputs()))
