// What the last launch of a sorted reduction does instead if the ids were not sorted. It writes
// every segment again, from its rows in their own order, so every run gives the same bits.
#pragma once

#include "fallback_sort.cuh"
#include "walk.cuh"

// One vector of columns of one segment, taken in from its first row on.
struct Redone {
  const DataRows rows;
  Carry total = Carry::none();
  bool begun = false;

  __forceinline__ Carry row(Index row) const {
    DataRows::Loaded loaded[1];
    rows.load_batch(loaded, [&](int) { return row; });
    return DataRows::lift(loaded[0]).as<Carried>();
  }
  __forceinline__ void append(const Carry& later) {
    if (!begun) total.restart(later);
    total.append(later);
    begun = true;
  }
  __forceinline__ void write(const Table& table, Index segment) const {
    if (begun) return table.write(segment, total);
    if constexpr (kFills) table.fill(segment);
  }
};

// The rows are sorted, and a thread takes each vector of columns of each segment.
//
// A long segment must not be left to one thread. So first every aligned span of `kFanOut` sorted
// rows that lies in one segment is reduced, then every such span of spans, and so on.
__forceinline__ void reduce_by_sorting(const Args& args) {
  const Index rows = args.all_rows;
  const int64 vectors = args.width / kVector;
  Crew crew(static_cast<Regrouping*>(args.regrouping));
  const Regrouped sorted = regroup(crew, {args.ids, 0, Index(args.num_segments)}, rows, args.parts);
  Place place(args);
  Carry* level = args.spans;
#pragma unroll 1
  for (int64 span = kFanOut;; span *= kFanOut) {
    const bool is_last = span > rows;
    const int64 count = is_last ? args.num_segments : rows / span;
    crew.step_over(count * vectors, kTasksPerWarp * args.parts, [&](int64 item) {
      const Index number = item / vectors;
      place.column = item % vectors * kVector;
      Index begin, end;
      if (is_last) {
        begin = bisect<Index>(0, rows, [&](Index at) { return sorted.ids[at] >= number; });
        end = gallop<Index>(begin, rows, [&](Index at) { return sorted.ids[at] > number; });
      } else {
        begin = number * span, end = begin + span;
        if (sorted.ids[begin] < 0 || sorted.ids[begin] != sorted.ids[end - 1]) return;
      }
      Redone redone{{args, place.column}};
#pragma unroll 1
      while (begin < end) {
        // Take the longest span of an earlier level that starts here and fits.
        int64 length = 1, entry = 0, passed = 0;
        for (int64 next = kFanOut; next < span && !(begin & (next - 1)) && next <= end - begin;) {
          length = next, entry = passed + begin / next;
          passed += rows / next, next *= kFanOut;
        }
        redone.append(length > 1 ? args.spans[entry * vectors + place.column / kVector]
                                 : redone.row(sorted.order[begin]));
        begin += length;
      }
      if (is_last) return redone.write(Table{args, place}, number);
      level[item] = redone.total;
    });
    if (is_last) return;
    level += count * vectors;
  }
}
