"""`shoal.options`, its environment variables, and what each option does."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import shoal
from shoal._core import options
from shoal._core.options import current_options
from shoal._interop.tracing.tracer import Tracer
from tests.support.checks import refused


@pytest.fixture
def environment(monkeypatch):
    """Return a function that sets environment variables, as if before shoal's first call."""
    for name in options.Options._fields:
        monkeypatch.delenv(f"SHOAL_{name.upper()}", raising=False)
    options._from_environment.cache_clear()
    yield monkeypatch.setenv
    options._from_environment.cache_clear()


@pytest.fixture
def chosen(monkeypatch):
    """Return a list that records the `deterministic` flag of each primitive that runs."""
    demands = []

    def noting(tracer, call, inputs, out=None):
        tracer.record_call(demands.append, call.deterministic)
        return execute(tracer, call, inputs, out)

    execute = Tracer.execute
    monkeypatch.setattr(Tracer, "execute", noting)
    return demands


def test_blocks_nest_and_unwind(environment):
    before = current_options()
    assert before[:2] == (False, False)
    with shoal.options(deterministic=True, threads=3):
        with pytest.raises(KeyError), shoal.options(check_indices=True, threads=1):
            raise KeyError
        with shoal.options(deterministic=False):
            assert current_options() == (False, False, 3)
        assert current_options() == (True, False, 3)
    assert current_options() == before


def test_a_block_belongs_to_its_thread_and_task():
    async def task(threads):
        with shoal.options(threads=threads):
            await asyncio.sleep(0)
            return current_options().threads

    async def both():
        return await asyncio.gather(task(3), task(4))

    assert asyncio.run(both()) == [3, 4]
    with ThreadPoolExecutor(1) as pool:
        before = pool.submit(current_options).result()
        with shoal.options(threads=1000):
            assert pool.submit(current_options).result() == before


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("threads", 0, shoal.InvalidProblemError),
        ("threads", 1.5, shoal.UnsupportedError),
        ("deterministic", "false", shoal.UnsupportedError),
        ("check_indices", 2, shoal.UnsupportedError),
    ],
)
def test_bad_option(name, value, error):
    with refused(error, "options", name, str(value)):
        shoal.options(**{name: value})


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("deterministic", "1", True),
        ("deterministic", "off", False),
        ("check_indices", "True", True),
        ("check_indices", "", False),
        ("threads", "7", 7),
    ],
)
def test_variable_gives_the_default(environment, name, text, value):
    environment(f"SHOAL_{name.upper()}", text)
    assert getattr(current_options(), name) == value
    with shoal.options(**{name: 1}):
        assert getattr(current_options(), name) == 1


@pytest.mark.parametrize("text", ["-1", "many"])
@pytest.mark.parametrize("name", ["SHOAL_DETERMINISTIC", "SHOAL_CHECK_INDICES", "SHOAL_THREADS"])
def test_bad_variable(environment, name, text):
    environment(name, text)
    with refused(shoal.InvalidProblemError, "segment_sum", name, text):
        shoal.segment_sum([1.0], [0])


@pytest.mark.frameworks("torch")
def test_who_may_ask_for_determinism(backend, environment, chosen):
    data = backend.array(np.ones((2, 4), "float32")).requires_grad_()

    def demanded(**argument):
        shoal.unsorted_segment_sum(data, [1, 0], 2, **argument)
        return chosen[-1]

    assert (demanded(), demanded(deterministic=True)) == (False, True)
    with shoal.options(deterministic=True):
        assert (demanded(), demanded(deterministic=False)) == (True, False)
        result = shoal.unsorted_segment_sum(data, [1, 0], 2)
    chosen.clear()
    result.sum().backward()
    assert chosen == [True]
    torch.use_deterministic_algorithms(True)
    try:
        assert (demanded(), demanded(deterministic=False)) == (True, False)
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.frameworks
class TestCheckIndices:
    @pytest.mark.parametrize(
        ("function", "name", "values", "id_dtype", "words"),
        [
            ("segment_sum", "segment_ids", [-1, 0, 1], "int8", "[0] is -1"),
            ("segment_max", "segment_ids", [1, 0, 2], "uint16", "[2] is 2"),
            ("unsorted_segment_sum", "segment_ids", [1, 2, 3], "int32", "[1] is 2"),
            ("unsorted_segment_min", "segment_ids", [0, 0, 2**32], "int64", f"[2] is {2**32}"),
            ("unsorted_segment_sum", "segment_ids", [0, 2**63, 0], "uint64", f"[1] is {2**63}"),
            ("segment_mean", "offsets", [0, 2, 4], "int64", "[2] is 4"),
            ("segment_prod", "offsets", [2, 1, 3], "uint32", "[1] is 1, after 2"),
        ],
    )
    def test_names_the_first_bad_position(self, backend, function, name, values, id_dtype, words):
        given = backend.arrays({"data": np.ones(3), name: np.array(values, id_dtype)})
        expectation = refused(shoal.InvalidProblemError, function, name + words)
        with shoal.options(check_indices=True), expectation:
            getattr(shoal, function)(**given, num_segments=2)

    def test_passes_good_indices(self, backend):
        data = backend.array([1, 2, 4], "float32")
        with shoal.options(check_indices=True):
            assert shoal.segment_sum(data, [1, 0, 1]).tolist() == [2, 5]
            assert shoal.segment_sum(data, offsets=[1, 1, 3]).tolist() == [0, 6]
            assert shoal.unsorted_segment_sum(data, [1, 0, 1]).tolist() == [2, 5]
            assert shoal.segment_sum(data[:0], [], 1).tolist() == [0]
