"""shoal's segment functions, by the name of their operation."""

from collections.abc import Callable
from typing import Any

import shoal

_FUNCTIONS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "sum": (shoal.segment_sum, shoal.unsorted_segment_sum),
    "prod": (shoal.segment_prod, shoal.unsorted_segment_prod),
    "mean": (shoal.segment_mean, shoal.unsorted_segment_mean),
    "min": (shoal.segment_min, shoal.unsorted_segment_min),
    "max": (shoal.segment_max, shoal.unsorted_segment_max),
    "var": (shoal.segment_var, shoal.unsorted_segment_var),
    "std": (shoal.segment_std, shoal.unsorted_segment_std),
    "logsumexp": (shoal.segment_logsumexp, shoal.unsorted_segment_logsumexp),
    "softmax": (shoal.segment_softmax, shoal.unsorted_segment_softmax),
    "log_softmax": (shoal.segment_log_softmax, shoal.unsorted_segment_log_softmax),
}
SORTED = {op: function for op, (function, _) in _FUNCTIONS.items()}
UNSORTED = {op: function for op, (_, function) in _FUNCTIONS.items()}
