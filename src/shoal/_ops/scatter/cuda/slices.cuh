// Maps a gather or a scatter to blocks. Each block takes a few slices and a part of their length.
//
// A thread stays in one slice, so it computes that slice's offset in each array only once. For
// coalescing, neighboring threads take neighboring slices if those are closest in memory, and
// otherwise neighboring elements of a slice.
#pragma once

#include "axes.cuh"

// The strided arrays. The values have the shape of the index. The last array is in the workspace.
enum Operand { kIndex, kValues, kTarget, kContiguous, kOperands };

// `Element` is the type of the target, and `Index` is wide enough for any position in a slice.
struct Args {
  const Id* index;
  Value* values;
  Element* target;
  void* contiguous;
  void* aux;       // one more array, which each kernel describes
  int64 axes[40];  // the other axes, as `locate` reads them
  int64 steps[4];  // each operand's stride along a slice
  int64 num_slices;
  int64 length;    // the length of a slice of the index
  int64 dim_size;  // the length of a slice of the target
  int64 across;    // whether neighboring threads take neighboring slices
  int64 block_slices;
  int64 slice_threads;
  int64 part_length;
  int64 inner_blocks;  // the blocks that share a part if `across`, or else that share slices
  int64 slots;         // accumulators in shared memory for each slice
  int64 include_self;
};

struct Update {
  Index idx;
  Value value;
};

struct Slice {
  const Args& args;
  int number, thread;  // the slice within the block, and the thread within the slice
  Index begin, end;    // the block's part of the slice; empty for an idle thread
  int64 starts[kOperands];

  __forceinline__ explicit Slice(const Args& args) : args(args) {
    const uint32 inner = args.inner_blocks, outer = blockIdx.x / inner, rest = blockIdx.x % inner;
    const int fastest = args.across ? args.block_slices : args.slice_threads;
    const int row = threadIdx.x / fastest, column = threadIdx.x % fastest;
    number = args.across ? column : row;
    thread = args.across ? row : column;
    const int64 slice = (args.across ? rest : outer) * args.block_slices + number;
    const bool active =
        number < args.block_slices && thread < args.slice_threads && slice < args.num_slices;
    begin = (args.across ? outer : rest) * args.part_length;
    end = active ? min(begin + args.part_length, args.length) : begin;
    locate(args.axes, active ? slice : 0, starts);
  }

  __forceinline__ bool is_active() const { return begin < end; }
  __forceinline__ int64 at(Operand operand, Index position) const {
    return starts[operand] + position * args.steps[operand];
  }
  __forceinline__ Value& value(Index position) const { return args.values[at(kValues, position)]; }
  __forceinline__ Element& target(Index idx) const { return args.target[at(kTarget, idx)]; }
  // Returns the index at a position, or -1 if it is out of range.
  __forceinline__ Index index_at(Index position) const {
    const Id id = args.index[at(kIndex, position)];
    return uint64(id) < uint64(args.dim_size) ? Index(id) : -1;
  }

  // Calls `use(position, load(position))` for each of the thread's positions. Loads are batched.
  template <class Load, class Use>
  __forceinline__ void for_each(Load load, Use use) const {
    for_each(load, [](auto loaded) { return loaded; }, use);
  }
  // Does the same with a second, dependent load: `use(position, follow(load(position)))`.
  template <class Load, class Follow, class Use>
  __forceinline__ void for_each(Load load, Follow follow, Use use) const {
    const int step = args.slice_threads;
#pragma unroll 1
    for (Index first = begin + thread; first < end; first += kItems * step) {
      decltype(load(first)) loaded[kItems];
      decltype(follow(loaded[0])) followed[kItems];
#pragma unroll
      for (int i = 0; i < kItems; ++i) loaded[i] = load(min(first + i * step, end - 1));
#pragma unroll
      for (int i = 0; i < kItems; ++i) followed[i] = follow(loaded[i]);
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        if (first + i * step < end) use(first + i * step, followed[i]);
      }
    }
  }
};
