"""The table of cases, through the decompositions into ATen operators and through ONNX Runtime."""

import numpy as np
import pytest

from tests.cases import each, samples
from tests.cases.records import Answer
from tests.support.checks import as_tuple, assert_agrees, assert_same
from tests.support.decompositions import HOST, Decomposing, results_in_onnx

pytestmark = pytest.mark.frameworks("torch")
ANSWERS_PER_PROGRAM = 12


def check(backend, row, mode):
    """Compare a sample with its reference, or an answer with its known result."""
    arguments = row.arguments if isinstance(row, Answer) else row.arguments()
    given = backend.arrays(arguments)
    with mode:
        result = row.operation(**given)
    if not isinstance(row, Answer):
        expected = as_tuple(row.operation.reference(**arguments))
        for got, wanted in zip(map(backend.numpy, as_tuple(result)), expected, strict=True):
            wanted = row.operation.typed(wanted, arguments, backend)
            if got.itemsize == 2:  # PyTorch does not keep the payload of a 16-bit NaN.
                got = np.where((got != got) & (wanted != wanted), wanted, got)
            assert_agrees(got, wanted, row.operation)
        return
    first, *others = as_tuple(row.result)
    others = [np.array(other, getattr(other, "dtype", "int64")) for other in others]
    allowed = () if row.exact else (row.operation.ulps, row.operation.floor)
    for got, wanted in zip(as_tuple(result), [np.array(first, row.dtype), *others], strict=True):
        assert_same(backend.numpy(got), wanted, *allowed)


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.every_case
@each("answer", "ANSWERS")
def test_known_answer(backend, answer):
    check(backend, answer, Decomposing())


@pytest.mark.backends("cpu", "cuda")
@samples()
def test_matches_the_reference(backend, sample):
    check(backend, sample, Decomposing())


def check_in_onnx(cases):
    """Record the cases' calls, run those as one ONNX model, and check the cases on its results."""
    recording = Decomposing()
    for row in cases:
        check(HOST, row, recording)
    replaying = Decomposing(iter(results_in_onnx(recording.calls)))
    for row in cases:
        check(HOST, row, replaying)
