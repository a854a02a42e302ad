// Reads the elements of a table that an index names. With slots, a block first copies its lines of
// the table to shared memory, where a scattered read does not cost a whole sector.
#include "intrinsics.cuh"
#include "lines.cuh"

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    gather_cells(const Args args) {
  const Line line(args);
  const Entry* entries = args.table + line.starts[kTable];
  int64 step = args.steps[kTable];
  if (args.slots) {
    Entry* copy = reinterpret_cast<Entry*>(dynamic_shared()) + line.lane;
    const int count = line.is_active() ? args.slots : 0;
#pragma unroll 8
    for (int place = line.turn; place < count; place += args.line_threads) {
      copy[place * args.block_lines] = entries[place * step];
    }
    __syncthreads();
    entries = copy, step = args.block_lines;
  }
  line.visit([&](Index position) { return line.place(position); },
             [&](Index place) { return place < 0 ? Entry{} : entries[place * step]; },
             [&](Index position, Entry entry) { args.listed[line.at(kListed, position)] = entry; });
}
