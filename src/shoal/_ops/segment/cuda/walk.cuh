// One thread's walk along a strip of sorted rows, and the three kinds of row that it may take.
#pragma once

#include "gaps.cuh"
#include "terms.cuh"

// The thread's columns of the rows, from global memory.
struct DataRows : Terms<Args> {
  static constexpr int kBatch = kBatchRows;
  static constexpr bool kHasGaps = !kOffsets, kByRuns = false, kFindsAhead = kIndirect;
  using Terms::Terms;
};

// The same, from a tile in shared memory. Rows that are made on the fly are stored widened.
struct StagedRows {
  static constexpr int kBatch = kBatchRows;
  static constexpr bool kHasGaps = !kOffsets, kByRuns = true, kIsMade = kIndirect || kWeights;
  using Element = Conditional<kIsMade, Wide, Value>;
  using Values = Vector<Element, kVector>;
  using Sum = Partial<Wide>;

  const Element* data;  // from row `origin` on
  const bool* kept;     // likewise, with `kTracksKept`
  const Id* order;
  Index origin;
  int width;

  __forceinline__ bool is_aligned() const { return kIsMade || Values::is_aligned(data); }
  template <bool kAligned>
  __forceinline__ Sum take(Index row) const {
    const Values values = Values::load<kAligned>(data + int(row - origin) * width);
    const bool is_kept = !kTracksKept || kept[row - origin];
    return Sum::of(values, kPermuted && kLocated ? order[row] : row, is_kept);
  }
};

// The thread's columns of the entries that the level before carried out.
struct CarriedRows {
  static constexpr int kBatch = kCarryBatchRows;
  static constexpr bool kHasGaps = false, kByRuns = false, kFindsAhead = false;
  using Sum = Carry;
  using Found = Index;
  using Loaded = Carry;

  const Carry* carries;
  int64 vectors;

  __forceinline__ bool is_aligned() const { return true; }
  __forceinline__ Found find(Index row) const { return row; }
  template <bool>
  __forceinline__ Loaded load(Found row) const {
    return carries[row * vectors];
  }
  static __forceinline__ Sum lift(const Loaded& loaded) { return loaded; }
};

// It starts in the segment of the row before the strip.
template <class Rows, class Membership>
struct Walk {
  using Sum = typename Rows::Sum;

  const Table& table;
  const Rows& rows;
  Membership& membership;
  Index segment;
  Sum open = Sum::none();  // the rows since the last boundary
  Sum head = Sum::none();  // the rows before the first boundary
  bool cut = false;        // whether there was a boundary
  bool gaps = false;       // whether an id was skipped
  bool disorder = false;

  // From global memory, where what counts is to keep a batch of loads in flight.
  __forceinline__ void take_batches(Index row, Index end) {
    if (rows.is_aligned()) take_all<Rows::kBatch, true>(row, end);
    take_all<1, false>(row, end);
  }

  // From shared memory, where what counts is instructions: the many strips of a warp cross their
  // boundaries together, in place of each holding up the others.
  __forceinline__ void take_runs(Index row, Index end) {
#pragma unroll 1
    while (row < end) {
      const Index next = membership.of(row), stop = min(membership.run_end(row), end);
      if (next != segment) cross_to(next, rows.template take<false>(row));
      if (rows.is_aligned()) {
#pragma unroll Rows::kBatch
        for (; row < stop; ++row) open.append(rows.template take<true>(row));
      }
#pragma unroll 1
      for (; row < stop; ++row) open.append(rows.template take<false>(row));
    }
  }

  // Every whole batch. Rows that take a load to find are found while the batch before arrives.
  template <int kRows, bool kAligned>
  __forceinline__ void take_all(Index& first, Index end) {
    typename Rows::Found found[kRows];
    const auto find_batch = [&](Index first) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) found[i] = rows.find(first + i);
    };
    constexpr bool kAhead = Rows::kFindsAhead;
    if (kAhead && first + kRows <= end) find_batch(first);
#pragma unroll 1
    for (; first + kRows <= end; first += kRows) {
      typename Rows::Loaded loaded[kRows];
      Index ids[kRows];
      if constexpr (!kAhead) find_batch(first);
#pragma unroll
      for (int i = 0; i < kRows; ++i) loaded[i] = rows.template load<kAligned>(found[i]);
#pragma unroll
      for (int i = 0; i < kRows; ++i) ids[i] = membership.of(first + i);
      if constexpr (kAhead) find_batch(min(first + kRows, end - kRows));
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const Sum row = Rows::lift(loaded[i]);
        if (ids[i] != segment) cross_to(ids[i], row);
        open.append(row);
      }
    }
  }

  __forceinline__ void cross_to(Index next, const Sum& first_row) {
    if (cut) {
      table.write(segment, open);
    } else {
      head = open;
    }
    open.restart(first_row);
    gaps |= next > segment + 1;
    disorder |= next < segment;
    cut = true;
    segment = next;
  }
};
