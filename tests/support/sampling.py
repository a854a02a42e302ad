"""Chooses the cases of a short run, since most of a run's time goes to compiling their kernels.

The choice changes with each commit, so every case runs sooner or later.
"""

import collections
import hashlib
import math
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def commit_seed():
    """Return a seed made from the checked-out commit, or 0 in a copy that has no history."""
    if not (ROOT / ".git").exists():
        return 0
    commit = subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True).stdout
    return int(commit[:6] or b"0", 16)


def params_of(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def share_of(items, share, seed):
    """Return that share, rounded up, of each test's cases on each back end.

    The cases of all `pooled` tests count as those of one test, so such a test may not run at all.
    """
    groups = collections.defaultdict(list)
    for item in items:
        own = item.function, params_of(item).get("backend")
        groups[None if item.get_closest_marker("pooled") else own].append(item)
    kept = set()
    for own, cases in groups.items():
        is_whole = own and cases[0].get_closest_marker("every_case")
        count = None if is_whole else math.ceil(share * len(cases))
        kept.update(sorted(cases, key=lambda case: _rank(case, seed))[:count])
    return kept


def _rank(item, seed):
    """Rank a case by its sample, so that tests choose the same samples and share their kernels."""
    params = params_of(item)
    name = getattr(params.get("sample"), "id", None) or item.name.partition("[")[2]
    name = name.removeprefix(str(params.get("backend")))
    name = item.nodeid if item.get_closest_marker("pooled") else name
    return hashlib.sha256(f"{seed} {name}".encode()).digest()
