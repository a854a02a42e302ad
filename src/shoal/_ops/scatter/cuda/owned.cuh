// A scatter in one pass, when each block has whole lines and their accumulators fit shared memory.
//
// The table is of `Value`s, and only read. The result goes to the spare array, which has the same
// strides and may be the table itself.
#include "runs.cuh"

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    combine_lines(const Args args) {
  // Shared memory holds the accumulators and then any counts, laid out as the threads are.
  const Line line(args);
  const int places = args.extent, cells = places * args.block_lines;
  const int step = args.across ? args.block_lines : 1;
  const int first = line.lane * (args.across ? 1 : places);
  const bool counted = kOp == Op::mean || !args.include_self;
  const Accumulators own(cells);
  auto* counts = static_cast<Bits<Index>*>(own.end());
  // Only -0.0 leaves every float as it was, so it also marks a sum that has had no effect.
  const Local start = kIsFloat<Wide> && kAdds && args.include_self ? Wide(-0.0) : identity<Wide>();
  for (int i = threadIdx.x; i < cells; i += kThreads) {
    own.start(i, start);
    if (counted) counts[i] = 0;
  }
  __syncthreads();

  counts += first;
  visit_runs(args, line, [&](Index place, Local total, Index count) {
    own.combine(first + place * step, total);
    if (counted) atomicAdd(counts + place * step, Bits<Index>(count));
  });
  __syncthreads();

  const Value* table = reinterpret_cast<const Value*>(args.table);
  Line whole = line;
  whole.end = line.is_active() ? places : 0;
  whole.visit([&](Index place) { return table[line.at(kTable, place)]; },
              [&](Index place, Value value) {
                Local total = own.total<Local>(first + place * step);
                const Bits<Index> count =
                    counted ? counts[place * step]
                            : bit_cast<Bits<Local>>(total) != bit_cast<Bits<Local>>(start);
                if (args.include_self) total = combine<Local>(widen(value), total);
                Wide result(total);
                if constexpr (kOp == Op::mean) result /= Wide(count + args.include_self);
                if (!count && args.spare == table) return;
                static_cast<Value*>(args.spare)[line.at(kTable, place)] =
                    count ? narrow<Value>(result) : value;
              });
}
