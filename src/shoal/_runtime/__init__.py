"""The launch path: programs that are traced once for many sizes, and the code that runs them."""
