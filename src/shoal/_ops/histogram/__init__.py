"""Counting and weighing samples in bins."""
