"""The implementation of `shoal.plans`.

`plan` has the base class, and each family's module has the templates that the table in
`shoal.plans` names. `table` turns that table into classes.
"""
