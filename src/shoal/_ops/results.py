"""The named tuples that functions of several families return."""

from typing import NamedTuple

from shoal._core.arrays import Array


class ValuesAndIndices(NamedTuple):
    values: Array
    indices: Array
