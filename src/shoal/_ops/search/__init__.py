"""Searching sorted tables."""
