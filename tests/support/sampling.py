"""Chooses the cases of a short run. Most of a run's time goes to compiling their kernels."""

import collections
import math
import zlib


def params_of(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def share_of(items, share):
    """That share of each test's cases on each back end, rounded up, and the same on every run."""
    groups = collections.defaultdict(list)
    for item in items:
        groups[item.function, params_of(item).get("backend")].append(item)
    kept = set()
    for cases in groups.values():
        every = cases[0].get_closest_marker("every_case")
        kept.update(cases if every else sorted(cases, key=_rank)[: math.ceil(share * len(cases))])
    return kept


def _rank(item):
    """Tests rank a sample of the table alike, and so share its kernels."""
    params = params_of(item)
    name = getattr(params.get("sample"), "id", None) or item.name.partition("[")[2]
    return zlib.crc32(name.removeprefix(str(params.get("backend"))).encode())
