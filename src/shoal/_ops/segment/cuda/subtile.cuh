// One thread's serial reduction of a subtile, and the two kinds of rows that it can read.
#pragma once

#include "empty_segments.cuh"
#include "row_loader.cuh"

// Rows in global memory.
using DataRows = RowLoader<Args>;

// Rows in a tile in shared memory. The rows of a fused load are stored widened.
struct StagedRows {
  static constexpr bool kIsFused = kIndirect || kNumWeights;
  using Element = Conditional<kIsFused, Wide, Value>;
  using Values = Vector<Element, kVector>;
  using Sum = Partial<Wide>;

  const Element* data;  // starts at row `origin`
  const bool* valid;    // likewise, if `kTracksValid`
  const Id* order;
  Index origin;
  int width;

  __forceinline__ bool is_aligned() const { return kIsFused || Values::is_aligned(data); }
  template <bool kAligned>
  __forceinline__ Sum take(Index row) const {
    const Values values = Values::load<kAligned>(data + int(row - origin) * width);
    const bool is_valid = !kTracksValid || valid[row - origin];
    WideVector terms;
    for (int i = 0; i < kVector; ++i) {
      terms.at[i] = kIsFused ? widen_to<Wide>(values.at[i]) : term_of(values.at[i]);
    }
    return Sum::of(terms, values, kPermuted && kArgExtremum ? order[row] : row, is_valid);
  }
};

// Writes the segments that begin and end in the subtile, and keeps the two that cross its ends.
template <class Rows, class Cursor>
struct SubtileReduce {
  using Sum = typename Rows::Sum;

  const OutputWriter& writer;
  const Rows& rows;
  Cursor& cursor;
  Index begin;
  Index segment;              // At first, this is the segment of the row before the subtile.
  Sum open = Sum::none();     // the rows since the last boundary
  Sum leading = Sum::none();  // the rows before the first boundary
  bool has_boundary = false;
  Gaps gaps = 0;  // a bit for each row before which the ids jump over a segment
  bool unsorted = false;

  // For global memory, where the aim is to keep a batch of loads in flight.
  __forceinline__ void take_batches(Index row, Index end) {
    if (rows.is_aligned()) take_all<kBatchRows, true>(row, end);
    take_all<1, false>(row, end);
  }

  // For shared memory, where the aim is few instructions. The subtiles of a warp cross their
  // boundaries together, which limits divergence.
  __forceinline__ void take_runs(Index row, Index end) {
#pragma unroll 1
    while (row < end) {
      const Index next = cursor.of(row), stop = min(cursor.run_end(row), end);
      if (next != segment) cross_to(next, row, rows.template take<false>(row));
      if (rows.is_aligned()) {
#pragma unroll kBatchRows
        for (; row < stop; ++row) open.append(rows.template take<true>(row));
      }
#pragma unroll 1
      for (; row < stop; ++row) open.append(rows.template take<false>(row));
    }
  }

  // Takes every whole batch. Indirect rows are located while the batch before is still arriving.
  template <int kRows, bool kAligned>
  __forceinline__ void take_all(Index& first, Index end) {
    typename Rows::Location locations[kRows];
    const auto find_batch = [&](Index first) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) locations[i] = rows.find_row(first + i);
    };
    if (kIndirect && first + kRows <= end) find_batch(first);
#pragma unroll 1
    for (; first + kRows <= end; first += kRows) {
      typename Rows::Loaded loaded[kRows];
      Index ids[kRows];
      if constexpr (!kIndirect) find_batch(first);
#pragma unroll
      for (int i = 0; i < kRows; ++i) loaded[i] = rows.template load<kAligned>(locations[i]);
#pragma unroll
      for (int i = 0; i < kRows; ++i) ids[i] = cursor.of(first + i);
      if constexpr (kIndirect) find_batch(min(first + kRows, end - kRows));
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const Sum row = Rows::to_partial(loaded[i]);
        if (ids[i] != segment) cross_to(ids[i], first + i, row);
        open.append(row);
      }
    }
  }

  __forceinline__ void cross_to(Index next, Index row, const Sum& first_row) {
    if (has_boundary) {
      writer.write(segment, open);
    } else {
      leading = open;
    }
    open.restart(first_row);
    if (!kOffsets && next > segment + 1) gaps |= Gaps(1) << (row - begin);
    unsorted |= !kStaged && next < segment;
    has_boundary = true;
    segment = next;
  }
};
