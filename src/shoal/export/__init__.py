"""Support for exported models. Each module imports its framework, and this package does not."""
