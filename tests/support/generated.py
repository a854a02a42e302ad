"""What the tests on generated problems share."""

import numpy as np
from hypothesis import HealthCheck, settings, strategies as st

from tests.support.memory import Guarded

QUICK = settings(
    max_examples=20,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
VALUES = st.sampled_from([1, -1, 0.0, -0.0, 2, 0.5, np.inf, -np.inf, np.nan])
SEEDS = st.integers(0, 2**32).map(np.random.default_rng)
LAYOUTS = st.sampled_from(["strided", "transposed", "offset", "unaligned", "unaligned strided", ""])


@st.composite
def laid_out(draw, backend, arguments):
    """`arguments` on the back end, each array in a layout of its own, and those as `Guarded`."""
    placed = {
        name: Guarded(backend, value, draw(LAYOUTS))
        for name, value in arguments.items()
        if isinstance(value, np.ndarray)
    }
    arrays = {name: guarded.array for name, guarded in placed.items()}
    return backend.arrays(arguments) | arrays, placed.values()
