"""Named rules, `histogram2d`, `digitize` and `unique`, called as NumPy's functions are."""

import numpy as np
import pytest

import shoal

RULES = ["auto", "fd", "doane", "scott", "stone", "rice", "sturges", "sqrt"]
DATA = {
    "normal": lambda rng: rng.normal(3, 2, 1000),
    "skewed": lambda rng: rng.lognormal(0, 1, 1024).astype("float32"),
    "square": lambda rng: rng.random(900).astype("float32"),
    "integers": lambda rng: rng.integers(-3, 12, (20, 50)),
    "two": lambda rng: rng.random(2),
    "constant": lambda rng: np.full(9, 2.0),
    "empty": lambda rng: np.zeros(0),
}


@pytest.mark.filterwarnings("ignore:The number of bins")
@pytest.mark.frameworks
@pytest.mark.parametrize("ends", [None, (0.25, 5)])
@pytest.mark.parametrize("data", DATA)
def test_named_rules_give_numpys_edges(backend, data, ends):
    x = DATA[data](np.random.default_rng(0))
    if ends and x.dtype.kind == "f":
        x = np.append(x, np.array([np.nan, -np.inf], x.dtype))
    # NumPy 2.3 changed "auto".
    for rule in RULES[np.lib.NumpyVersion(np.__version__) < "2.3.0" :]:
        hist, edges = map(backend.numpy, shoal.histogram(backend.array(x), rule, ends))
        expected = np.histogram_bin_edges(x, rule, ends)
        tolerance = 0 if expected.dtype == float else 1e-6
        np.testing.assert_allclose(edges, expected, tolerance, err_msg=rule)
        np.testing.assert_array_equal(hist, np.histogram(x, edges)[0])


@pytest.mark.backends("cpu")
def test_stones_rule_goes_past_its_first_search():
    x = np.random.default_rng(0).exponential(size=30_000) ** 1.3
    expected = np.histogram_bin_edges(x, "stone", (0, 5))
    assert len(expected) > 130
    np.testing.assert_array_equal(shoal.histogram(x, "stone", (0, 5))[1], expected)


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("rule", ["fd", "scott", "doane"])
def test_a_rule_does_not_depend_on_the_scale_or_the_origin(rule):
    x = np.random.default_rng(0).uniform(-1, 1, 500).astype("float32")
    assert len({len(shoal.histogram(x * 2.0**e, rule)[0]) for e in (-100, 0, 100, 127)}) == 1
    whole = (x * 100).astype("int64")
    assert len({len(shoal.histogram(whole + start, rule)[0]) for start in (0, 2**62)}) == 1


@pytest.mark.exhaustive
@pytest.mark.backends("cpu", "cuda")
@pytest.mark.frameworks("jax")
@pytest.mark.parametrize("rule", ["doane", "stone"])
def test_named_rules_in_jax(backend, rule):
    x = np.random.default_rng(0).normal(size=300).astype("float32")
    hist, _ = shoal.histogram(backend.array(x), rule, (-1, 2))
    np.testing.assert_array_equal(hist, np.histogram(x, rule, (-1, 2))[0])


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.frameworks("jax")
def test_a_rule_needs_values_but_digitize_does_not(backend):
    jax, x = backend.library, np.float32([-2, 0, 0.5, 3])
    with pytest.raises(shoal.InvalidProblemError, match="pass bins as a number"):
        jax.jit(lambda x: shoal.histogram(x, "sqrt", (0, 1)))(x)
    bins = np.float32([[-1, 0, 1], [1, 0, -1]])
    found = jax.jit(jax.vmap(shoal.digitize, (None, 0)))(x, bins)
    np.testing.assert_array_equal(found, [np.digitize(x, each) for each in bins])


@pytest.mark.parametrize(
    "bins", [3, [3, 4], [-1, 0, 1], [2, [-1, 0, 2]], [[0, 1], [-1, 1]]], ids=str
)
def test_histogram2d_takes_numpys_arguments(backend, bins):
    x, y, weights = np.random.default_rng(0).normal(size=(3, 200))
    given = x, y, bins, [(-2, 2), None], True, weights**2
    found = shoal.histogram2d(
        *(backend.array(a) if isinstance(a, np.ndarray) else a for a in given)
    )
    for result, expected in zip(found, np.histogram2d(*given), strict=True):
        np.testing.assert_allclose(backend.numpy(result), expected, 1e-12)


@pytest.mark.parametrize("right", [False, True])
@pytest.mark.parametrize("bins", [[0, 1, 1, 2.5], [2.5, 1, 1, 0], [1, 1], [1], []], ids=str)
def test_digitize_matches_numpy(backend, bins, right):
    x = np.array([[np.nan, -np.inf, -0.0, 0.5], [1, 2.5, 3, np.inf]])
    for edges in (bins, backend.array(bins, float)):
        found = shoal.digitize(backend.array(x), edges, right)
        np.testing.assert_array_equal(backend.numpy(found), np.digitize(x, bins, right))
    assert shoal.digitize(1.0, edges, right) == np.digitize(1.0, bins, right)


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("dtype", ["int8", "uint64", "float32"])
def test_digitize_refuses_an_array_that_is_not_monotonic(dtype):
    with pytest.raises(shoal.InvalidProblemError, match="position 2; edges must be monotonic"):
        shoal.digitize(np.ones(3), np.array([3, 1, 2], dtype))


@pytest.mark.parametrize("shape", [(40_000,), (300, 1), (300, 2), (300, 3)], ids=str)
def test_unique_keeps_nans_apart_as_numpy_does(backend, shape):
    x = np.random.default_rng(0).choice(np.float32([np.nan, 0, 1, 2, np.inf]), shape)
    found = shoal.unique(backend.array(x), True, True, True, 0, equal_nan=False, sorted=False)
    expected = np.unique(x, True, True, True, 0, equal_nan=False)
    for result, wanted in zip(map(backend.numpy, found), expected, strict=True):
        np.testing.assert_array_equal(result, wanted.reshape(result.shape))
