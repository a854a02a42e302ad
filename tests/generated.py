"""What the tests on generated problems share."""

import numpy as np
from hypothesis import HealthCheck, settings, strategies as st

QUICK = settings(
    max_examples=20,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
VALUES = st.sampled_from([1, -1, 0.0, -0.0, 2, 0.5, np.inf, -np.inf, np.nan])
