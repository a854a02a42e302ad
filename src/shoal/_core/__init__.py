"""Types and rules that all of shoal shares. They need no framework, compiler or driver."""
