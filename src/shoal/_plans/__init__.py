"""The implementation of `shoal.plans`.

To add a plan, declare its descriptor, args and plan in the family's module, as `search.py` does.
Then add their three rows to the table in `shoal.plans`, which `table.py` turns into classes.
"""
