"""The families of operations."""

from shoal._interop.registry import SHARDING_LOADERS


def _import_sharding_rules() -> None:
    import shoal._ops.attention.sharding
    import shoal._ops.histogram.sharding
    import shoal._ops.padding.sharding
    import shoal._ops.scan.sharding
    import shoal._ops.scatter.sharding
    import shoal._ops.search.sharding
    import shoal._ops.segment_ends.sharding
    import shoal._ops.segment_sort.sharding
    import shoal._ops.sort.sharding
    import shoal._ops.statistics.sharding  # noqa: F401


SHARDING_LOADERS.append(_import_sharding_rules)
