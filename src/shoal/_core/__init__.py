"""Types and rules that every part of shoal shares. Needs no framework, compiler or driver."""
