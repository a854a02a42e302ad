"""The CPU algorithms that scan segments."""
