// The path that the second launch of a sorted reduction takes if the ids were not sorted. It sorts
// the rows, and writes every segment again from its rows in their original order. So every run has
// the same bits.
#pragma once

#include "fallback_sort.cuh"
#include "output_writer.cuh"
#include "row_loader.cuh"

// The running total of one vector of columns of one segment.
struct SegmentTotal {
  using DataRows = RowLoader<Args>;

  const DataRows rows;
  Carry total = Carry::none();
  bool has_rows = false;

  __forceinline__ Carry row(Index row) const {
    DataRows::Loaded loaded[1];
    rows.load_batch(loaded, [&](int) { return row; });
    return DataRows::to_partial(loaded[0]).as<CarryValue>();
  }
  __forceinline__ void append(const Carry& later) {
    if (!has_rows) total.restart(later);
    total.append(later);
    has_rows = true;
  }
  __forceinline__ void write(const OutputWriter& writer, Index segment) const {
    if (has_rows) return writer.write(segment, total);
    if constexpr (kFills) writer.fill(segment);
  }
};

// After the sort, one thread takes each vector of columns of each segment.
//
// A long segment must not be left to one thread, so a tree comes first. It reduces every aligned
// span of `kFanOut` sorted rows that lies within one segment, then every such span of spans, and so
// on. The last level reduces the segments, from the longest spans that fit.
__forceinline__ void reduce_by_sorting(const Args& args) {
  const Index rows = args.num_rows;
  const int64 vectors = args.width / kVector;
  TaskQueue queue(static_cast<SortState*>(args.sort_state));
  const SortedRows sorted =
      fallback_sort(queue, {args.ids, 0, Index(args.num_segments)}, rows, args.sort_parts);
  ThreadMap map(args);
  Carry* level = args.spans;
#pragma unroll 1
  for (int64 span = kFanOut;; span *= kFanOut) {
    const bool is_last = span > rows;
    const int64 count = is_last ? args.num_segments : rows / span;
    queue.step_over(count * vectors, kTasksPerWarp * args.sort_parts, [&](int64 item) {
      const Index index = item / vectors;
      map.column = item % vectors * kVector;
      Index begin, end;
      if (is_last) {
        begin = bisect<Index>(0, rows, [&](Index at) { return sorted.ids[at] >= index; });
        end = gallop<Index>(begin, rows, [&](Index at) { return sorted.ids[at] > index; });
      } else {
        begin = index * span, end = begin + span;
        if (sorted.ids[begin] < 0 || sorted.ids[begin] != sorted.ids[end - 1]) return;
      }
      SegmentTotal running{{args, map.column}};
#pragma unroll 1
      while (begin < end) {
        // Take the longest span of an earlier level that starts here and fits.
        int64 length = 1, entry = 0, passed = 0;
        for (int64 next = kFanOut; next < span && !(begin & (next - 1)) && next <= end - begin;) {
          length = next, entry = passed + begin / next;
          passed += rows / next, next *= kFanOut;
        }
        running.append(length > 1 ? args.spans[entry * vectors + map.column / kVector]
                                  : running.row(sorted.order[begin]));
        begin += length;
      }
      if (is_last) return running.write(OutputWriter{args, map}, index);
      level[item] = running.total;
    });
    if (is_last) return;
    level += count * vectors;
  }
}
