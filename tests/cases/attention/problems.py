"""Problems that between them reach each attention kernel, for the tests that run none."""

from shoal._ops.attention import op
from tests.support.launches import N, S, spec

GROUPED, NUMBERS = spec("int32", 3, N), (0, 0, 0)
SCORES, ROWS = spec("float32", S, 8), spec("float32", S, 8, 8)
HALVES, VECTOR = spec("bfloat16", S, 3, 5), spec("float32", 1, 3, 5)
TERMS = spec("float32", N, 3), VECTOR, spec("uint8", N, 3)
PROBLEMS = {
    "attention": (
        *(op.ATTEND, op.Attend("additive", *NUMBERS, saves_statistics=True)),
        *(SCORES, SCORES, ROWS, GROUPED, spec("int64", N), None, None, None),
    ),
    "attention_vjp": (
        *(op.ATTEND_VJP, op.AttendVjp("gatv2", *NUMBERS, wants_bias=True), HALVES),
        *(HALVES, HALVES, None, GROUPED, GROUPED, *TERMS, HALVES, spec("float32", S, 3, 2)),
    ),
    "attention_dropout": (op.DROPOUT_MASK, op.DropoutMask((8,), 0, 1), GROUPED, spec("uint32", 2)),
}
