"""Every function against its reference, on known answers, and on what it must refuse."""

import numpy as np
import pytest

import shoal
from tests.cases import each, rows, samples
from tests.support.checks import as_tuple, assert_matches, assert_same, is_float, refused


def test_the_table_has_every_function():
    public = {name for name, value in vars(shoal).items() if hasattr(value, "__wrapped__")}
    public = {name for name in public if not name.startswith("_")}
    assert public - {"options"} == {operation.name for operation in rows("OPERATIONS")}
    assert {sample.operation for sample in rows("SAMPLES")} == set(rows("OPERATIONS"))


@pytest.mark.frameworks
@samples()
def test_matches_the_reference_and_leaves_its_inputs(backend, sample):
    arguments = sample.arguments()
    given = backend.arrays(arguments)
    assert_matches(backend, sample.operation(**given), sample.operation, arguments)
    for name, value in arguments.items():
        if isinstance(value, np.ndarray):
            assert backend.numpy(given[name]).tobytes() == value.tobytes()


@pytest.mark.every_case
@each("answer", "ANSWERS")
def test_known_answer(backend, answer):
    results = as_tuple(answer.operation(**backend.arrays(answer.arguments)))
    references = as_tuple(answer.operation.reference(**answer.arguments))
    first, *others = as_tuple(answer.result)
    others = [np.array(other, getattr(other, "dtype", "int64")) for other in others]
    expected = [np.array(first, answer.dtype), *others]
    allowed = () if answer.exact else (answer.operation.ulps, answer.operation.floor)
    for result, reference, wanted in zip(results, references, expected, strict=True):
        assert_same(backend.numpy(result), wanted, *allowed)
        assert_same(reference, wanted, *allowed)


@samples("repeatable")
def test_gives_the_same_bits_with_any_number_of_threads(backend, sample):
    rng, arguments = np.random.default_rng(0), sample.arguments()
    for name, value in arguments.items():
        if isinstance(value, np.ndarray) and is_float(value.dtype):
            arguments[name] = rng.normal(1, 0.01, value.shape).astype(value.dtype)
    given, seen = backend.arrays(arguments), set()
    for threads in (1, 2, 5):
        with shoal.options(threads=threads):
            result = as_tuple(sample.operation(**given))
        seen.add(b"".join(backend.numpy(part).tobytes() for part in result))
    assert len(seen) == 1


@pytest.mark.every_case
@pytest.mark.frameworks
@each("failure", "FAILURES")
def test_refuses(backend, failure):
    given = backend.arrays(failure.arguments)
    with refused(failure.error, failure.operation.name, *failure.words):
        failure.operation(**given)


@pytest.mark.parametrize(
    ("error", "builtin"),
    [
        (shoal.InvalidProblemError, ValueError),
        (shoal.UnsupportedError, TypeError),
        (shoal.BufferTooSmallError, ValueError),
        (shoal.WorkspaceTooSmallError, ValueError),
        (shoal.MisalignedOperandError, ValueError),
        (shoal.KernelError, RuntimeError),
    ],
)
def test_errors_derive_from_a_builtin(error, builtin):
    assert issubclass(error, shoal.ShoalError)
    assert issubclass(error, builtin)
