"""Tests of the replacements for torch_scatter and for PyG's layers."""
