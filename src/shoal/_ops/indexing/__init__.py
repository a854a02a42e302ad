"""Moving elements to and from known positions."""
