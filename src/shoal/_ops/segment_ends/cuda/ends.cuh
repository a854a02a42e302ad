// Finds the first or the last row of each segment, or -1 if it has none.
//
// Given ids, each row that ends a run of equal ids offers its number to its segment by an atomic
// minimum or maximum, whose result does not depend on their order. So sorted ids need one atomic
// for each segment. For ids in random order, a block keeps the frequent segments in shared memory.
//
// With `kSkipNan`, there is one column of data, and a run offers its outermost valid row. It counts
// as ending at every `kReach`-th row too, so that no thread searches through more NaNs than that.
#include "ids.cuh"
#include "offer.cuh"
#include "slots.cuh"
#include "sort_keys.cuh"

struct Args {
  const Value* data;
  const Id* ids;  // or offsets
  Index* rows;    // starts as -1, given ids
  int64 num_rows;
  int64 num_segments;
  int64 last;
  int64 part_rows;  // rows per block
};

extern "C" __global__ void __launch_bounds__(kThreads) ends_from_offsets(const Args args) {
  pdl_wait();
  const Offsets<Id> offsets{args.ids, Index(args.num_rows)};
  const int64 first = int64(blockIdx.x) * kThreads * kItems + threadIdx.x;
  Index rows[kItems];
  bool ordered = true;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const Index segment = min(first + i * kThreads, args.num_segments - 1);
    const Index begin = offsets.start(segment), end = offsets.start(segment + 1);
    rows[i] = begin >= end ? -1 : args.last ? end - 1 : begin;
    ordered &= begin <= end;
  }
  require_ordered_offsets(ordered);
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (first + i * kThreads < args.num_segments) args.rows[first + i * kThreads] = rows[i];
  }
}

// Returns the first valid row from `row` inward, or -1 if its run ends before one.
__forceinline__ Index valid_row(const Args& args, Index row, Id id) {
  while (is_nan(args.data[row])) {
    row -= args.last ? 1 : -1;
    if (row < 0 || row == args.num_rows || row % kReach == 0 || args.ids[row] != id) return -1;
  }
  return row;
}

extern "C" __global__ void __launch_bounds__(kThreads) ends_from_ids(const Args args) {
  pdl_wait();
  __shared__ Index ends[kSlots];
  __shared__ Bits<Index> tags[kSlots];
  const Index num_rows = args.num_rows, num_segments = args.num_segments;
  const Index begin = blockIdx.x * args.part_rows, end = min(begin + args.part_rows, args.num_rows);
  const Ids<Id> ids{args.ids, 0, num_segments};
  const bool is_whole = num_segments <= kSlots;
  const Slots<Index> slots{tags, 1, is_whole ? int(num_segments) : kSlots, is_whole};

  // Clear the slots, and give them to a sample of the segments.
  for (int i = threadIdx.x; i < slots.count; i += kThreads) ends[i] = -1, tags[i] = 0;
  __syncthreads();
  if (!is_whole) {
#pragma unroll 4
    for (int i = threadIdx.x; i < kSlots; i += kThreads) {
      const Index segment = ids.of(min(begin + slots.sampled(i, end - begin), end - 1));
      if (is_segment(segment, num_segments)) slots.offer(segment);
    }
    __syncthreads();
  }

  // Offer each row whose neighbor, on the side that is sought, has another id.
  const int side = args.last ? 1 : -1;
  // Starting from that side, most rows find a better one in their slot, and need not read the data.
  const auto row_of = [&](Index at) { return kSkipNan && args.last ? end - 1 - (at - begin) : at; };
  for (Index first = begin + threadIdx.x; first < end; first += kThreads * kItems) {
    Id own[kItems], neighbors[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const Index row = row_of(min(first + i * kThreads, end - 1));
      own[i] = args.ids[row];
      neighbors[i] = args.ids[clamp<Index>(row + side, 0, num_rows - 1)];
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const Index at = first + i * kThreads, segment = clamp<Index>(own[i], -1, num_segments);
      Index row = row_of(at);
      const bool ends_run = own[i] != neighbors[i] || row == (args.last ? num_rows - 1 : 0) ||
                            (kSkipNan && row % kReach == 0);
      if (at >= end || !ends_run || !is_segment(segment, num_segments)) continue;
      const int slot = slots.slot_of(segment);
      if constexpr (kSkipNan) {  // Offering -1 only reads the slot.
        if (slot >= 0 && !replaces(row, offer_row(ends + slot, -1, args.last), args.last)) continue;
        if ((row = valid_row(args, row, own[i])) < 0) continue;
      }
      if (slot >= 0) {
        offer_row(ends + slot, row, args.last);
      } else {
        offer_row(args.rows + segment, row, args.last);
      }
    }
  }

  // Flush the slots.
  __syncthreads();
  for (int slot = threadIdx.x; slot < slots.count; slot += kThreads) {
    if (ends[slot] >= 0) offer_row(args.rows + slots.index_of(slot), ends[slot], args.last);
  }
}
