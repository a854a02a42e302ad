"""The table of cases, through the decompositions into ATen operators and through ONNX Runtime."""

import numpy as np
import pytest
import torch

import shoal
from tests.cases import each, rows, samples
from tests.cases.records import Answer
from tests.support.checks import as_tuple, assert_agrees, assert_same
from tests.support.decompositions import HOST, Decomposing, results_in_onnx

pytestmark = pytest.mark.frameworks("torch")
ONNX_MODELS = 10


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
    check(backend, answer, mode := Decomposing())
    assert mode.missing <= {"shoal::dropout_mask"}


@pytest.mark.backends("cpu", "cuda")
@samples()
def test_matches_the_reference(backend, sample):
    check(backend, sample, mode := Decomposing())
    assert mode.missing <= {"shoal::dropout_mask"}


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.parametrize("function", [shoal.unsorted_segment_mean, shoal.unsorted_segment_max])
def test_a_vmap_over_ids(backend, function):
    rng = np.random.default_rng(0)
    x, ids = backend.array(rng.normal(size=(3, 6, 2))), backend.array(rng.integers(-1, 5, (3, 6)))
    with Decomposing() as mode:
        expected = torch.stack([function(*item, 4) for item in zip(x, ids, strict=True)])
        torch.testing.assert_close(torch.vmap(lambda *item: function(*item, 4))(x, ids), expected)
    assert mode.calls[-1][0].name() == "shoal::segment_reduce_items"


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("part", range(ONNX_MODELS))
@pytest.mark.pooled
def test_known_answers_in_onnx_runtime(part, pytestconfig):
    """Record the answers' calls, run those as one model, and check the answers on its results.

    An answer takes a second to export, so without --exhaustive the seed chooses a sixth of them.
    """
    answers, recording = rows("ANSWERS")[part::ONNX_MODELS], Decomposing()
    if not pytestconfig.getoption("exhaustive"):
        answers = answers[pytestconfig.getoption("seed") % 6 :: 6]
    for answer in answers:
        check(HOST, answer, recording)
    replaying = Decomposing(iter(results_in_onnx(recording.calls)))
    for answer in answers:
        check(HOST, answer, replaying)
