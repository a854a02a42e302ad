"""Tests of the operations: their results, their rules and each of their algorithms."""
