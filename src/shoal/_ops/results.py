"""The named tuples that functions of several families return."""

from typing import NamedTuple

from shoal._core.arrays import Array


class ValuesAndIndices(NamedTuple):
    """Selected or sorted values, and the position in the input that each one came from."""

    values: Array
    indices: Array
