"""Adds `skip_nan` to a reference: it runs on each column alone, with the ids of its NaNs at -1."""

from math import prod

import numpy as np

from tests.support.checks import as_tuple, is_float


def _flat(array):
    return array.reshape(len(array), prod(array.shape[1:]))


def _columns(members_of, data, rows=None, weights=None, **options):
    """Yield each column's head, its arguments, and which of its kept rows are missing."""
    values = _flat(data)
    gathered = values if rows is None else values[np.clip(rows, 0, len(values) - 1)]
    count, members = members_of(gathered, **options)
    ids = np.full(len(gathered), -1)
    for segment, own in members.items():
        ids[own] = segment
    options |= {"num_segments": count, "offsets": None} | ({} if rows is None else {"rows": rows})
    for at in range(values.shape[1]):
        head = at if weights is None else at * prod(weights.shape[1:]) // values.shape[1]
        missing = gathered[:, at] != gathered[:, at]
        own = {"data": values[:, at], "segment_ids": np.where(missing, -1, ids)}
        own |= {} if weights is None else {"weights": _flat(weights)[:, head]}
        yield head, options | own, missing & (ids >= 0)


def _joined(columns, data):
    return np.stack(columns, -1).reshape(len(columns[0]), *data.shape[1:])


def forward(members_of, reference, marks_missing, per_row=False):
    """With `marks_missing`, a float result's `fill_value` defaults to NaN."""

    def skipping(data, skip_nan=False, **options):
        if not skip_nan:
            return reference(data, **options)
        if marks_missing and options.get("fill_value") is None:
            is_real = is_float(as_tuple(reference(data, **options))[0].dtype)
            options["fill_value"] = np.nan if is_real else None
        columns = []
        for _, own, missing in _columns(members_of, data, **options):
            columns.append(as_tuple(reference(**own)))
            if per_row:
                columns[-1][0][missing] = np.nan
        results = tuple(_joined(each, data) for each in zip(*columns, strict=True))
        return results if len(results) > 1 else results[0]

    return skipping


def product(members_of, reference, by, is_vjp):
    """Wrap a product with the derivative by the argument `by`."""

    def skipping(vector, data, skip_nan=False, fill_value=None, **options):
        if not skip_nan:
            return reference(vector, data, **options)
        columns = []
        for at, (head, own, _) in enumerate(_columns(members_of, data, **options)):
            part = _flat(vector)[:, head if by == "weights" and not is_vjp else at]
            columns.append(reference(part, **own))
        result = _joined(columns, data)
        if by == "weights" and is_vjp:
            return result.sum(tuple(range(options["weights"].ndim, data.ndim)))
        return result

    return skipping
