// Moves a warp's chunk of an array between global memory and registers.
//
// The lanes form groups, with one lane for each column. A group scans `kItems` consecutive rows.
// Loads and stores instead give consecutive rows to consecutive groups, so that they coalesce, and
// shared memory converts between the two layouts. `kItems` is odd, which avoids bank conflicts.
#pragma once

#include "scan_args.cuh"

constexpr int kWarps = kThreads / kWarp;

// The place of a thread among `2^bits` columns.
struct Lanes {
  const int bits;

  __forceinline__ int columns() const { return 1 << bits; }
  __forceinline__ int column() const { return threadIdx.x & (columns() - 1); }
  __forceinline__ int groups() const { return kWarp >> bits; }  // in a warp
  __forceinline__ int group() const { return threadIdx.x % kWarp >> bits; }
  __forceinline__ int chunk_rows() const { return groups() * kItems; }
  __forceinline__ int tile_rows() const { return chunk_rows() * kWarps; }
};

class Chunk {
 public:
  // The chunk starts at position `begin`, and has no row from position `end` on.
  __forceinline__ Chunk(const Args& args, const Index* order, Index begin, Index end, int64 column)
      : lanes{int(args.column_bits)}, order(order), width(args.width), column(column) {
    const Index mine = begin + lanes.group();
    const int rows = max(Index(0), min(Index(end - mine), Index(lanes.chunk_rows())));
    count = column < width ? (rows + lanes.groups() - 1) << lanes.bits >> 5 : 0;
    position = args.reverse ? args.num_rows - 1 - mine : mine;
    step = args.reverse ? -lanes.groups() : lanes.groups();
  }

  // Starts the loads. `arrange` must follow. A row that does not exist gets 0.
  template <class T>
  __forceinline__ void fetch(const T* array, T (&items)[kItems]) const {
    for_each(
        array, [&](int i, const T* from) { items[i] = *from; }, [&](int i) { items[i] = T{}; });
  }

  // Gives each thread its consecutive rows.
  template <class T>
  __forceinline__ void arrange(T (&items)[kItems]) const {
    exchange(items, threadIdx.x % kWarp, kWarp, first_item(), lanes.columns());
  }

  template <class T>
  __forceinline__ void store(T* array, T (&items)[kItems]) const {
    exchange(items, first_item(), lanes.columns(), threadIdx.x % kWarp, kWarp);
    for_each(array, [&](int i, T* to) { *to = items[i]; }, [](int) {});
  }

 private:
  const Lanes lanes;
  const Index* order;
  const int64 width, column;
  Index position;   // of the first row that this thread moves
  int step, count;  // the distance between those rows, and their number

  template <class T, class Visit, class Skip>
  __forceinline__ void for_each(T* array, Visit visit, Skip skip) const {
    array += column;
    if (!order && count == kItems) {
      array += position * width;
#pragma unroll
      for (int i = 0; i < kItems; ++i, array += step * width) visit(i, array);
      return;
    }
    Index rows[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      rows[i] = position + i * step;
      if (order && i < count) rows[i] = order[rows[i]];
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      T* element = array + uint64(Bits<Index>(rows[i])) * width;
      i < count ? visit(i, element) : skip(i);
    }
  }

  __forceinline__ int first_item() const {
    return (lanes.group() * kItems << lanes.bits) + lanes.column();
  }

  static __forceinline__ void* staging() {
    using Widest = Conditional<sizeof(Value) == 8 || sizeof(Output) == 8, uint64, uint32>;
    __shared__ Widest words[kWarps][kItems * kWarp];
    return words[threadIdx.x / kWarp];
  }

  template <class T>
  __forceinline__ void exchange(T (&items)[kItems], int to, int to_step, int from,
                                int from_step) const {
    if (lanes.groups() == 1) return;  // The two layouts are the same.
    T* shared = static_cast<T*>(staging());
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kItems; ++i) shared[to + i * to_step] = items[i];
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kItems; ++i) items[i] = shared[from + i * from_step];
  }
};
