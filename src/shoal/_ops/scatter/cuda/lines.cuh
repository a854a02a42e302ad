// How a block covers an array: a few lines, and a part of their length.
//
// A thread stays in one line, so it finds that line's place in each array once. Neighbouring
// threads take neighbouring lines if those lie closest in memory, and else neighbouring elements.
#pragma once

#include "axes.cuh"

// The arrays that have strides. The listed one has the shape of the index, and the dense one is
// C-contiguous, in the workspace.
enum Operand { kIndex, kListed, kTable, kDense, kOperands };

struct Args {
  const Id* index;
  Value* listed;
  Entry* table;
  void* dense;
  void* spare;  // a second dense array
  int64 axes[40];
  int64 steps[4];  // along a line
  int64 num_lines;
  int64 length;
  int64 extent;  // of the table's lines
  int64 across;  // whether neighbouring threads take neighbouring lines
  int64 block_lines;
  int64 line_threads;
  int64 part_length;
  int64 inner_blocks;  // the blocks that share a part if `across`, and else those that share lines
  int64 slots;         // for each line
  int64 include_self;
};

struct Line {
  const Args& args;
  int lane, turn;    // the line among the block's, and the thread among the line's
  Index begin, end;  // the block's part; empty for a thread that is left over
  int64 starts[kOperands];

  __forceinline__ explicit Line(const Args& args) : args(args) {
    const uint32 inner = args.inner_blocks, outer = blockIdx.x / inner, rest = blockIdx.x % inner;
    const int fastest = args.across ? args.block_lines : args.line_threads;
    const int row = threadIdx.x / fastest, column = threadIdx.x % fastest;
    lane = args.across ? column : row;
    turn = args.across ? row : column;
    const int64 line = (args.across ? rest : outer) * args.block_lines + lane;
    const bool active =
        lane < args.block_lines && turn < args.line_threads && line < args.num_lines;
    begin = (args.across ? outer : rest) * args.part_length;
    end = active ? min(begin + args.part_length, args.length) : begin;
    locate(args.axes, active ? line : 0, starts);
  }

  __forceinline__ bool is_active() const { return begin < end; }
  __forceinline__ int64 at(Operand operand, Index position) const {
    return starts[operand] + position * args.steps[operand];
  }
  // The place that the index names at a position; -1 if it is outside the table.
  __forceinline__ Index place(Index position) const {
    const Id id = args.index[at(kIndex, position)];
    return uint64(id) < uint64(args.extent) ? Index(id) : -1;
  }

  // Calls `use(position, load(position))` for the thread's elements, a batch of loads at a time.
  template <class Load, class Use>
  __forceinline__ void visit(Load load, Use use) const {
    visit(load, [](auto loaded) { return loaded; }, use);
  }
  // The same, where `follow` makes a further load from the result of the first.
  template <class Load, class Follow, class Use>
  __forceinline__ void visit(Load load, Follow follow, Use use) const {
    const int step = args.line_threads;
#pragma unroll 1
    for (Index first = begin + turn; first < end; first += kItems * step) {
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
