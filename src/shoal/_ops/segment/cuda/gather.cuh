// Copies between a table and the rows of its segments. The groups of a block take turns along a
// tile of rows, so that the block writes one contiguous range.
#include "membership.cuh"
#include "place.cuh"
#include "vector.cuh"

struct Args {
  const Value* source;
  const Id* ids;  // or offsets
  const Position* positions;
  Value* output;
  Index* scratch;  // the size of each segment, or the segment of each row
  int64 num_rows;
  int64 num_segments;
  int64 width;
  int64 lanes;
  int64 groups;
  int64 chunks;
  int64 tile_rows;
};

__forceinline__ auto membership_of(const Args& args) {
  if constexpr (kOffsets) {
    return Offsets<Id>{args.ids, Index(args.num_rows), Index(args.num_segments)};
  } else {
    return Ids<Id>{args.ids, 0, Index(args.num_segments)};
  }
}

__forceinline__ Index size_of(const Args& args, Index segment) {
  if constexpr (!kOffsets) return args.scratch[segment];
  return Offsets<Id>{args.ids, Index(args.num_rows)}.size(segment);
}

// An element of a row that `positions` leaves out. Negative positions come from unsorted ids.
__forceinline__ Value left_out(Position position) {
  return position < 0 ? invalid<Value>() : Value{};
}

extern "C" __global__ void __launch_bounds__(kThreads) spread_rows(const Args args) {
  using Values = Vector<Value, kVector>;
  using Positions = Vector<Position, kVector>;
  const Place place(args);
  const Index begin = place.tile * args.tile_rows + place.group;
  const Index end = min((place.tile + 1) * args.tile_rows, args.num_rows);
  auto membership = membership_of(args);
  if constexpr (kOffsets) membership.seek(min(begin, end - 1));
  if (!place.active) return;

#pragma unroll 1
  for (Index first = begin; first < end; first += kBatchRows * place.groups) {
    // A dropped row loads the first entry in place of its own, and ignores it.
    bool kept[kBatchRows];
    int64 entries[kBatchRows];
    Index sizes[kBatchRows];
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      Index segment = membership.of(min(first + i * place.groups, end - 1));
      kept[i] = is_kept(segment, args.num_segments);
      if (!kept[i]) segment = 0;
      entries[i] = segment * args.width + place.column;
      if constexpr (kMean) sizes[i] = size_of(args, segment);
    }
    Values values[kBatchRows];
    Positions positions[kBatchRows];
    Values::load_batch(values, args.source, entries);
    if constexpr (kPositions) Positions::load_batch(positions, args.positions, entries);
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      const Index row = first + i * place.groups;
      for (int j = 0; j < kVector; ++j) {
        Value& value = values[i].at[j];
        if constexpr (kMean) value = narrow<Value>(widen(value) * (1 / Widened<Value>(sizes[i])));
        if constexpr (kPositions) {
          if (positions[i].at[j] != row) value = left_out(positions[i].at[j]);
        }
        if (!kept[i]) value = Value{};
      }
      if (row < end) values[i].store(args.output, row * args.width + place.column);
    }
  }
}

// Adds up the sizes of the segments, which start as zeros. A run of equal ids adds its end and
// subtracts its start, so sorted ids need two atomics a segment however long it is.
extern "C" __global__ void __launch_bounds__(kThreads) count_rows(const Args args) {
  const Ids<Id> ids{args.ids, 0, Index(args.num_segments)};
  const Index end = min((blockIdx.x + int64(1)) * args.tile_rows, args.num_rows);
  for (Index row = blockIdx.x * args.tile_rows + threadIdx.x; row < end; row += kThreads) {
    const Index segment = ids.of(row);
    const bool starts = ids.seek(row - 1) != segment;
    const bool ends = row + 1 == args.num_rows || ids.of(row + 1) != segment;
    if ((starts || ends) && is_kept(segment, args.num_segments)) {
      auto* size = reinterpret_cast<Bits<Index>*>(args.scratch + segment);
      atomicAdd(size, Bits<Index>((ends ? row + 1 : 0) - (starts ? row : 0)));
    }
  }
}

// Turns offsets into an id for each row.
extern "C" __global__ void __launch_bounds__(kThreads) label_rows(const Args args) {
  const Index begin = blockIdx.x * args.tile_rows + threadIdx.x;
  const Index end = min((blockIdx.x + int64(1)) * args.tile_rows, args.num_rows);
  Offsets<Id> offsets{args.ids, Index(args.num_rows), Index(args.num_segments)};
  offsets.seek(min(begin, end - 1));
  for (Index row = begin; row < end; row += kThreads) args.scratch[row] = offsets.of(row);
}

// Reads, for each cell of the table, the row of `source` that `positions` names.
extern "C" __global__ void __launch_bounds__(kThreads) pick_rows(const Args args) {
  const int64 cell = int64(blockIdx.x) * kThreads + threadIdx.x;
  if (cell >= args.num_segments * args.width) return;
  const Position row = args.positions[cell];
  const bool found = row >= 0 && row < args.num_rows;
  args.output[cell] = found ? args.source[row * args.width + cell % args.width] : left_out(row);
}
