"""Segment reductions."""
