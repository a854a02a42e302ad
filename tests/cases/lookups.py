"""The problems of the primitive behind sparse gradients. test_sparse_grad.py checks its results."""

from shoal._ops.lookups import op
from tests.support.launches import N, spec

PROBLEMS = {"lookups": (op.LOOKUPS, op.Lookups(9, 5000), spec("int32", N), spec("int64", N))}
