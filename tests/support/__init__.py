"""What the tests share: back ends, assertions and the GPU emulator."""
