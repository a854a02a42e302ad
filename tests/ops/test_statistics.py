"""The rules that are particular to the softmax, logsumexp and variance of segments."""

import numpy as np
import pytest
import torch

from tests.cases.statistics.reference import OPS, operation
from tests.support.checks import assert_matches


@pytest.mark.parametrize("order", ["sorted", "unsorted"])
@pytest.mark.parametrize("op", OPS)
def test_long_segment_of_values_that_round_is_accurate(backend, op, order):
    """The columns are noise, noise far from 0, a ramp, and noise after one outlier."""
    data = np.random.default_rng(0).normal(size=(20_000, 4))
    data[:, 1] += 1e6
    data[:, 2] = np.linspace(-4, 4, len(data))
    data[0, 3] = 1000 if op in ("var", "std") else 4
    arguments = {"data": data.astype("float32"), "segment_ids": np.zeros(len(data), "int64")}
    function = operation(op, order)
    assert_matches(backend, function(**backend.arrays(arguments)), function, arguments)


@pytest.mark.large
@pytest.mark.backends("cuda")
@pytest.mark.parametrize("order", ["sorted", "unsorted"])
def test_over_2_to_the_31_elements(backend, order):
    data = torch.zeros(2**24 + 2, 128, dtype=torch.float16, device=backend.device)
    data[-1] = 2
    ids = torch.arange(len(data), device=backend.device) // 2
    variances = operation("var", order)(data=data, segment_ids=ids)
    assert (variances[-1].tolist(), variances.count_nonzero()) == ([1] * 128, 128)
    data[-1] = -torch.inf
    shares = operation("softmax", order)(data=data, segment_ids=ids)
    assert (shares[:-2] == 0.5).all()
    assert shares[-2:].tolist() == [[1] * 128, [0] * 128]
