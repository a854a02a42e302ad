"""Distinct elements, and runs of equal ones."""
