"""Times shoal beside its peers where no two calls have one shape, as with mini-batches."""
