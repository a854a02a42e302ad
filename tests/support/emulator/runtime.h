// What a kernel needs from the emulator's scheduler.
#pragma once

struct Dimension {
  unsigned x;
};
extern Dimension threadIdx, blockIdx, gridDim;

// Waits for the block. Tells whether any thread passed true.
bool block_barrier(bool vote);
// Waits for the warp. Gives what each of its lanes passed.
const unsigned long long* warp_exchange(unsigned long long value);
unsigned char* dynamic_shared();
// Ends the launch, and never returns.
void fail_assertion(const char* message);
