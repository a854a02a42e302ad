"""Tests of Dask arrays."""
