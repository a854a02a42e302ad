// Transposes a batch of matrices, with one block for each tile of `transpose_tile.cuh`.
#include "intrinsics.cuh"
#include "transpose_tile.cuh"

struct Args : TransposeArgs {};

extern "C" __global__ void __launch_bounds__(kThreads) transpose_tiles(const Args args) {
  pdl_wait();
  transpose_tile(args, [](int64 row) { return row; });
}
