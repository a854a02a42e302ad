"""The public function `segment_attention`."""

from typing import Any

from shoal._core.arrays import Array
from shoal._core.dtypes import opmath_dtype
from shoal._core.symbolic import check_constant
from shoal._interop import framework_of
from shoal._interop.base import Framework
from shoal._ops.attention.op import ATTEND, Attend, Score, heads_of
from shoal._ops.attention.operands import draw_mask, finite_bits, parse_dropout, parse_operands
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.operands import ids_or_offsets
from shoal._ops.public import public


@public
def segment_attention(
    query: Array,
    key: Array,
    value: Array,
    segment_ids: Array | Groups = None,
    *,
    offsets: Array = None,
    rows: Array | Groups = None,
    score: Score = "dot",
    attention_vector: Array = None,
    scale: float | None = None,
    negative_slope: float = 0.2,
    bias: Array = None,
    dropout: float = 0.0,
    seed: int | None = None,
) -> Array:
    """Sum the values of each target's sources, weighted by a softmax of the edges' scores.

    Edge `i` leads from the source `rows[i]` to the target `segment_ids[i]`. The result is that of
    `segment_softmax` and a weighted `segment_sum`, but neither it nor its gradient builds an array
    of edges by channels. A target gets 0 if it has no edges, or if all its scores are -inf. Every
    run returns the same bits. 16-bit data is computed in float32.

    Parameters
    ----------
    query : array, shape [S, ..., D]
        A row of floats for each target. The axes in the middle, if any, are the heads. A head has
        at most 4,096 channels. For additive scores the last axis is left out.
    key : array, shape [M, ..., D]
        A row for each source, with the other axes of `query`.
    value : array, shape [M, ..., V], or None
        A row for each source. None makes the keys the values, and reads them only once.
    segment_ids : array of integers, shape [E], or Groups, optional
        The target of each edge, in any order. An edge whose target is not a row of `query` is
        skipped. A `Groups` saves a sort.
    offsets : array of integers, shape [S + 1], optional
        The non-decreasing boundaries of each target's edges, in place of `segment_ids`.
    rows : array of integers, shape [E], or Groups, optional
        The source of each edge. An edge whose source is not a row of `key` is skipped. A `Groups`
        saves the gradient a sort. By default each edge has its own key and value.
    score : {"dot", "additive", "gatv2"}, default "dot"
        The score of an edge in one head, from its target's query `q` and its source's key `k`. It
        is `sum(q * k)` as in a transformer, `leaky_relu(q + k)` as in GAT, or
        `sum(attention_vector * leaky_relu(q + k))` as in GATv2.
    attention_vector : array, shape [..., D], optional
        The parameters of GATv2 scores, with the shape of one row of `query`.
    scale : float, optional
        A factor for the scores. The default is `1 / sqrt(D)` for dot products, and otherwise 1.
    negative_slope : float, default 0.2
        The slope of `leaky_relu` below 0.
    bias : array, shape [E, ...], optional
        A term for each edge and head, added to the scaled score. -inf gives the edge no weight.
    dropout : float, default 0
        The probability of setting a weight to 0. The others are divided by `1 - dropout`.
    seed : int or array of integers, optional
        The seed that dropout needs, which gives the same mask on every device. Under `jax.jit` or
        in a CUDA graph, pass an array of up to 8 integers, such as `jax.random.key_data(key)`.

    Returns
    -------
    array, shape [S, ..., V]
        A row for each target, in the common dtype of `query`, `key` and `value`.

    Raises
    ------
    InvalidProblemError
        If shapes disagree, a head is too wide, a number is out of range, or dropout has no seed.
    UnsupportedError
        If an index is not an integer, or any other array is not a float.

    See Also
    --------
    segment_softmax : The weights themselves, from scores of your own.

    Examples
    --------
    >>> query, key = np.float32([[0, 0], [9, 0]]), np.float32([[9, 0], [0, 9]])
    >>> value = np.float32([[10], [20]])
    >>> shoal.segment_attention(query, key, value, [0, 0, 1, 1], rows=[0, 1, 0, 1])
    array([[15.],
           [10.]], dtype=float32)
    """
    rate = parse_dropout(dropout)
    framework, (*operands, seeds) = parse_operands(
        score,
        ids_or_offsets(segment_ids, offsets),
        query=query,
        key=key,
        value=value,
        rows=rows,
        bias=bias,
        attention_vector=attention_vector,
        seed=seed if rate and (framework_of(seed) or isinstance(seed, (list, tuple))) else None,
    )
    heads = heads_of(score, framework.spec(operands[0], "query"))
    keep = draw_mask(framework, operands[3], heads, rate, seed, seeds) if rate else None
    return attend(framework, (*operands, keep), score, scale, negative_slope, rate)


def attend(
    framework: Framework,
    operands: tuple[Array, ...],
    score: Score,
    scale: Any,
    negative_slope: Any,
    dropout: float,
) -> Array:
    """Apply `Attend` to its eight operands, which the caller has checked."""
    if scale is None:
        channels = operands[0].shape[-1] if score == "dot" else 1
        check_constant(channels, "the number of channels in a head", "pass scale")
        scale = max(int(channels), 1) ** -0.5
    wide = opmath_dtype(framework.spec(operands[0], "query").dtype)
    numbers = {"scale": scale, "negative_slope": negative_slope}
    numbers["1 / (1 - dropout)"] = 1 / (1 - dropout) if dropout < 1 else 0
    bits = [finite_bits(number, wide, name) for name, number in numbers.items()]
    return framework.apply(ATTEND, Attend(score, bits[0], bits[1], bits[2]), operands, True)[0]
