"""Arguments that attention refuses."""

import numpy as np

from shoal import InvalidProblemError as Invalid, UnsupportedError as Unsupported
from tests.cases.attention.reference import ATTENTION
from tests.cases.records import Failure


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


VALID = {"query": ones(2, 2, 4), "key": ones(3, 2, 4), "value": ones(3, 2, 4)}
VALID |= {"segment_ids": np.array([0, 0, 1, 1, 1]), "rows": np.array([0, 1, 0, 1, 2])}
WIDE = {"query": ones(2, 4097), "key": ones(3, 4097), "value": None}
GATV2, DROPOUT = {"score": "gatv2"}, {"dropout": 0.5}


def failure(label, error, *words, **changes):
    return Failure(ATTENTION, label, VALID | changes, error, words)


FAILURES = [
    failure("unknown_score", Invalid, "score", "'cosine'", score="cosine"),
    failure("no_key", Invalid, "key is None", key=None),
    failure("no_value", Invalid, "value is None", "additive", score="additive", value=None),
    failure("no_vector", Invalid, "need an attention_vector", **GATV2),
    failure("spare_vector", Invalid, "no attention_vector", attention_vector=ones(2, 4)),
    failure(
        "vector_shape", Invalid, "attention_vector", "(2, 4)", attention_vector=ones(4), **GATV2
    ),
    failure("flat_query", Invalid, "query", "(2,)", query=ones(2)),
    failure("key_shape", Invalid, "key", "(3, 2, 5)", "(3, 2, 4)", key=ones(3, 2, 5)),
    failure("value_rows", Invalid, "value", "(4, 2, 4)", "(3, 2, 4)", value=ones(4, 2, 4)),
    failure("value_heads", Invalid, "value", "(3, 1, 4)", value=ones(3, 1, 4)),
    failure("wide_head", Invalid, "key", "4097", "4096", **WIDE),
    failure("bias_shape", Invalid, "bias", "(5,)", "(5, 2)", bias=ones(5)),
    failure("bool_bias", Unsupported, "bias", "-inf", bias=ones(5, 2, dtype="bool")),
    failure("integers", Unsupported, "value", "int32", value=ones(3, 2, 4, dtype="int32")),
    failure("float_ids", Unsupported, "segment_ids", "float32", segment_ids=ones(5)),
    failure("float_rows", Unsupported, "rows", "float32", rows=ones(5)),
    failure("rows_with_two_axes", Invalid, "rows", "(3, 5)", rows=ones(3, 5, dtype="int32")),
    failure("few_rows", Invalid, "segment_ids has 5", "rows has 2", rows=np.array([0, 1])),
    failure("no_rows", Invalid, "segment_ids has 5", "key has 3", rows=None),
    failure("neither", Invalid, "segment_ids", "offsets", segment_ids=None),
    failure("both", Invalid, "segment_ids", "offsets", offsets=np.array([0, 2, 5])),
    failure("few_offsets", Invalid, "offsets has 2", segment_ids=None, offsets=np.array([0, 5])),
    failure("infinite_scale", Invalid, "scale", "inf", scale=np.inf),
    failure("text_slope", Unsupported, "negative_slope", "str", negative_slope="0.2"),
    failure("dropout_range", Invalid, "dropout", "1.5", dropout=1.5, seed=0),
    failure("no_seed", Invalid, "seed", **DROPOUT),
    failure("negative_seed", Invalid, "seed", "-1", seed=-1, **DROPOUT),
    failure("float_seed", Unsupported, "seed", "float32", seed=ones(1), **DROPOUT),
    failure("long_seed", Invalid, "seed", "(9,)", seed=ones(9, dtype="int32"), **DROPOUT),
]
