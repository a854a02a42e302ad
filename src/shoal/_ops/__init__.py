"""The families of operations."""
