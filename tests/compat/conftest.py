"""The fixtures that the tests of PyG's layers share."""

import pytest
import torch


@pytest.fixture
def fresh_torch(backend):
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture
def edges(backend):
    from tests.support.pyg import random_edges  # The other tests here must run without PyG.

    return random_edges(backend)
