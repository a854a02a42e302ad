"""An operation as a function of one argument, for tests of any framework's derivatives."""

import numpy as np

from tests.cases.records import with_groups
from tests.support.checks import as_tuple, assert_same, epsilon, tolerance


class Point:
    """An operation as a function `f` of its argument `by`, and the reference at `x`."""

    def __init__(self, backend, operation, arguments, by):
        self.backend, self.operation, self.arguments, self.by = backend, operation, arguments, by
        self.given = with_groups(backend.arrays(arguments))
        self.values, self.x = arguments[by], self.given[by]
        self.vjp, self.jvp = operation.derivatives[by]
        self.output = as_tuple(operation.reference(**arguments))[0]
        self.coarser = max(self.values.dtype, self.output.dtype, key=epsilon)
        self._rng = np.random.default_rng(0)

    def call(self, x):
        return self.operation(**self.given | {self.by: x})

    def f(self, x):
        return as_tuple(self.call(x))[0]

    def loss(self, x):
        return (self.f(x) ** 2).sum()

    def at(self, values):
        return self.arguments | {self.by: values}

    def like(self, values):
        return (self._rng.integers(-16, 17, values.shape) / 8).astype(values.dtype)

    def units(self):
        return np.eye(self.values.size).reshape(-1, *self.values.shape)

    def jacobian(self):
        columns = [self.jvp(unit, **self.arguments) for unit in self.units()]
        return np.stack(columns, -1).reshape(self.output.shape + self.values.shape)

    def loss_gradient(self, values):
        output = as_tuple(self.operation.reference(**self.at(values)))[0]
        return self.vjp(2 * output, **self.at(values))

    def loss_curvature(self, direction, step=1e-6):
        ahead, behind = (self.loss_gradient(self.values + h * direction) for h in (step, -step))
        return (ahead - behind) / (2 * step)

    def assert_close(self, got, expected, tolerance=1e-7, floor=0):
        got = self.backend.numpy(got)
        assert (got.shape, got.dtype) == (expected.shape, self.values.dtype)
        scale = np.abs(expected).max(initial=floor)
        np.testing.assert_allclose(got.astype(float), expected, 0, tolerance * scale)

    def assert_rounded(self, got, expected):
        """Rounded as the result is and a few times more, at the size of the largest term."""
        dtype = self.coarser
        allowed = tolerance(dtype, self.operation.ulps) + 4 * epsilon(dtype)
        self.assert_close(got, expected, allowed, floor=1)

    def assert_gradient(self, sample, got, cotangent):
        expected = self.vjp(cotangent, **self.arguments)
        if "rounded" in sample.tags:
            self.assert_rounded(got, expected)
        else:
            expected = expected.astype(self.values.dtype)
            assert_same(self.backend.numpy(got), expected, self.operation.ulps)
