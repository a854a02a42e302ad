"""The primitives of fused attention: the forward pass, the backward pass and the dropout mask.

E edges lead from M sources to S targets. The operands of the two passes are, in this order:

- `query` `[S, *heads, D]` and `key` `[M, *heads, D]`. For additive scores they lack the last axis.
- `value` `[M, *heads, V]`, or None if the keys are also the values.
- `ids`, the target of each edge. They are grouped, or 1-D and known to be in ascending order.
- `row_indices`, the source of each edge, in any order or grouped. None gives edge `i` source `i`.
- `bias` `[E, *heads]`, which is optional.
- `vector` `[1, *heads, D]`, the attention vector of GATv2 scores.
- `keep` `[E, *heads]` of uint8, which is optional and holds 0 where dropout removes a weight.

`query`, `key` and `value` share one float dtype. All arithmetic is in its `opmath_dtype`, which is
the dtype of `vector`. `bias` has one of the two. An edge with an end out of range is skipped.
"""

from math import prod
from typing import Literal, NamedTuple

from shoal._core.arrays import Spec
from shoal._core.derivative import zero_derivative
from shoal._core.dtypes import UINT8, opmath_dtype
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Primitive
from shoal._core.symbolic import expect_at_most

Score = Literal["dot", "additive", "gatv2"]

MAX_HEAD_DIM = 4096  # A GPU keeps a whole head in one warp.


class Operands(NamedTuple):
    query: Spec
    key: Spec
    value: Spec | None
    ids: Spec
    row_indices: Spec | None
    bias: Spec | None
    vector: Spec | None
    keep: Spec | None


class Attend(NamedTuple):
    """Computes `(output,)` of shape `[S, *heads, V]` from the eight operands.

    The score of an edge and head is `scale * f + bias`, where `f` is `sum(q * k)`,
    `leaky_relu(q + k)` or `sum(vector * leaky_relu(q + k))`. Its weight is the softmax of the
    scores of its target, as `Normalize` defines it, times `keep_scale` or 0 if there is a `keep`.

    With `saves_statistics` there is a second output, `statistics` `[S, *heads, 2]`. It holds each
    target's greatest score, clamped to the finite range, and the reciprocal of its sum of
    `exp(score - greatest)`, or 0 if that sum is 0. One logsumexp would lose the sum beside a large
    score. The greatest score is arbitrary for a target without edges.

    `scale`, `slope` and `keep_scale` are the bits of floats of the `opmath_dtype`.
    """

    score: Score
    scale: int
    slope: int
    keep_scale: int
    saves_statistics: bool = False


class AttendVjp(NamedTuple):
    """Computes gradients from `(cotangent, *operands, output, statistics)`.

    The outputs are the gradients of `query` and `key`, and then of `value` if there is one, of
    `bias` if `wants_bias`, and of `vector` if there is one. `row_indices` are grouped or None.
    """

    score: Score
    scale: int
    slope: int
    keep_scale: int
    wants_bias: bool

    def positions(self, value: object, vector: object) -> list[int]:
        """Return the position among the operands of each one that gets a gradient."""
        optional = {2: value is not None, 5: self.wants_bias, 6: vector is not None}
        return [0, 1, *(at for at, is_wanted in optional.items() if is_wanted)]

    def output_names(self, operands: Operands) -> list[str]:
        """Return the names by which the kernels know the outputs."""
        positions = self.positions(operands.value, operands.vector)
        return [f"{Operands._fields[at]}_gradient" for at in positions]


class DropoutMask(NamedTuple):
    """Draws `(keep,)` from `(ids, seeds)`. It has a row of `heads` elements for each id.

    The generator is SplitMix64, whose output for the state `x` is `mix(x + GOLDEN)`. A key starts
    at 0, and for each integer of `seeds` becomes the output for `key + seed`. Without that array,
    `seed` is its only integer. Flat element `i` is kept if the upper 53 bits of the output for
    `key + i * GOLDEN` are at least `threshold`. So every device draws the same mask.

    The first `batch_rank` axes of `seeds` also lead in `keep`. Each of their entries has its own
    key, and counts its elements from 0.
    """

    heads: tuple[int, ...]
    seed: int
    threshold: int
    batch_rank: int = 0

    def batch(self, seeds: Spec | None) -> tuple[int, ...]:
        return seeds.shape[: self.batch_rank] if seeds else ()

    def sizes(self, ids: Spec, seeds: Spec | None) -> tuple[int, int, int]:
        """Return the number of masks, and the elements and the integers of `seeds` for each."""
        num_seeds = prod(seeds.shape[self.batch_rank :]) if seeds else 0
        return prod(self.batch(seeds)), ids.shape[-1] * prod(self.heads), num_seeds


def heads_of(score: Score, query: Spec) -> tuple[int, ...]:
    return query.shape[1:] if score == "additive" else query.shape[1:-1]


class Sizes(NamedTuple):
    """The sizes of a problem. `key_dim` is 1 for additive scores."""

    edges: int
    targets: int
    sources: int
    heads: int
    key_dim: int
    value_dim: int

    @classmethod
    def of(cls, score: Score, query: Spec, key: Spec, value: Spec | None, ids: Spec) -> "Sizes":
        dims = 1 if score == "additive" else key.shape[-1], (value or key).shape[-1]
        return cls(ids.shape[-1], query.shape[0], key.shape[0], prod(heads_of(score, query)), *dims)


def check_channels(score: Score, key: Spec, value: Spec | None) -> None:
    for name, spec in ("key", None if score == "additive" else key), ("value", value):
        if spec and not expect_at_most(spec.shape[-1], MAX_HEAD_DIM):
            raise InvalidProblemError(
                f"{name} has {spec.shape[-1]} channels in a head; {MAX_HEAD_DIM} is the most"
            )


def _infer(
    params: Attend, query: Spec, key: Spec, value: Spec | None, *_: Spec | None
) -> tuple[Spec, ...]:
    check_channels(params.score, key, value)
    rows = query.shape[0], *heads_of(params.score, query)
    output = Spec((*rows, (value or key).shape[-1]), query.dtype)
    statistics = Spec((*rows, 2), opmath_dtype(query.dtype))
    return (output, statistics) if params.saves_statistics else (output,)


def _infer_vjp(params: AttendVjp, cotangent: Spec, *operands: Spec) -> tuple[Spec, ...]:
    return tuple(operands[at] for at in params.positions(operands[2], operands[6]))


def _infer_mask(params: DropoutMask, ids: Spec, seeds: Spec | None) -> tuple[Spec]:
    return (Spec((*params.batch(seeds), ids.shape[-1], *params.heads), UINT8),)


# A `vmap` axis becomes one more axis of heads.
_BATCH_AXES = 1, 1, 1, None, None, 1, 1, 1
ATTEND = Primitive(
    "segment_attention",
    _infer,
    _BATCH_AXES,
    1,
    params_for_grad=lambda params, *_: params._replace(saves_statistics=True),
    is_linear=lambda params: False,
)
ATTEND_VJP = Primitive(
    "segment_attention_vjp", _infer_vjp, (1, *_BATCH_AXES, 1, 1), 1, is_linear=lambda params: False
)
DROPOUT_MASK = Primitive("dropout_mask", _infer_mask, (None, None), 1, derivative=zero_derivative)
