// Finishes the segments that cross the tiles of `sorted.cuh`.
//
// Such a segment is the tails of one or more tiles, and the head of the next. Each group takes one
// tail, and a segmented scan joins them across the block. If a segment ends in a block but began
// before it, the whole block first reduces its earlier tails. So blocks never communicate.
// If there could be very many of those, the kernel runs twice. The first run only leaves the total
// of each block's last segment, and the second reads those totals in place of the earlier tails.
//
// If any tile found that its ids decrease, every block runs `unsorted_fallback.cuh` instead.
#include "carry_args.cuh"

using Carry = Partial<CarryValue>;
static_assert(sizeof(Carry) <= kCarryBytes);

struct Args : CarryArgs {
  int64 tasks;         // Each is one chunk of the tails of `groups` tiles.
  TileSum* task_sums;  // [tile / groups, vector], if there are two runs
  int64 is_first_of_two;
  // For the unsorted fallback.
  Carry* spans;
  int64 sort_parts;
};

// These headers need `Args`.
#include "group_scan.cuh"
#include "unsorted_fallback.cuh"

// The whole block calls this.
__forceinline__ bool any_tile_is_unsorted(const Args& args) {
  const Index words = args.tiles / sizeof(Word128), rest = words * sizeof(Word128) + threadIdx.x;
  uint32 any = rest < args.tiles && args.unsorted[rest];
#pragma unroll 8
  for (Index i = threadIdx.x; i < words; i += kThreads) {
    const Word128 word = reinterpret_cast<const Word128*>(args.unsorted)[i];
    any |= word.x | word.y | word.z | word.w;
  }
  return __syncthreads_or(any);
}

// One thread's columns of the tiles' carry-outs.
struct Carries {
  const Args& args;
  const ThreadMap& map;

  __forceinline__ TileSum& at(TileSum* sums, Index tile) const {
    return sums[tile * (args.width / kVector) + map.column / kVector];
  }
  // Tiles before the first and after the last have a segment of their own.
  __forceinline__ Index segment_of(Index tile) const {
    return tile >= 0 && tile < args.tiles ? args.tail_segments[tile] : -2;
  }

  // Returns this group's share of the total of the tails of [begin, end). The groups interleave,
  // which coalesces their loads, unless the order decides among ties.
  __forceinline__ Carry reduce_tails(Index begin, Index end) const {
    TileSum* const sums = args.task_sums ? args.task_sums : args.tail_sums;
    if (args.task_sums) begin /= map.groups, end /= map.groups;
    const Index each = (end - begin + map.groups - 1) / map.groups;
    const Index step = kExtremum ? 1 : map.groups;
    begin += map.group * (kExtremum ? each : 1);
    if (kExtremum) end = min(begin + each, end);
    Carry total = Carry::none();
    if (!map.active || begin >= end) return total;
    total.restart(at(sums, begin).as<CarryValue>());
#pragma unroll 1
    for (; begin < end; begin += kBatchRows * step) {
      TileSum tails[kBatchRows];
#pragma unroll
      for (int i = 0; i < kBatchRows; ++i) tails[i] = at(sums, min(begin + i * step, end - 1));
#pragma unroll
      for (int i = 0; i < kBatchRows; ++i) {
        if (begin + i * step < end) total.append(tails[i].as<CarryValue>());
      }
    }
    return total;
  }
};

extern "C" __global__ void __launch_bounds__(kThreads, 2) reduce_carries(const Args args) {
  pdl_wait();
  const bool is_last_run = !args.is_first_of_two;
  if (!is_last_run) pdl_launch_dependents();
  __shared__ GroupScan<Carry> scan;
  bool unsorted = false;
  for (uint32 task = blockIdx.x; task < args.tasks || task == blockIdx.x; task += gridDim.x) {
    // Load all that a short segment needs, and the flags, in one round trip.
    const ThreadMap map(args, task);
    const Carries carries{args, map};
    const Index first = map.tile * map.groups, tile = first + map.group;
    const bool has_tile = map.active && tile < args.tiles;
    const Index segment = carries.segment_of(tile), previous = carries.segment_of(tile - 1);
    const bool ends = carries.segment_of(tile + 1) != segment;
    const Index entering = carries.segment_of(first - 1),
                next = carries.segment_of(first + map.groups);
    const bool ends_here = (entering == carries.segment_of(first)) & (entering != next) &
                           is_segment(entering, args.num_segments) & is_last_run;
    if (!is_last_run && next != carries.segment_of(first + map.groups - 1)) continue;
    TileSum tail = TileSum::none(), head = tail;
    if (has_tile) tail = carries.at(args.tail_sums, tile);
    if (has_tile && tile + 1 < args.tiles) head = carries.at(args.head_sums, tile + 1);
    if constexpr (kMayBeUnsorted) {
      if (is_last_run && task == blockIdx.x && (unsorted = any_tile_is_unsorted(args))) break;
    }
    if (task >= args.tasks) return;
    if (is_last_run && first > 0 && entering == next) continue;  // No segment ends in these tiles.

    // The first round, if there is one, leaves the total of the earlier tails with the last group.
    Carry sum = Carry::none();
    if (ends_here) {
      const auto is_in_segment = [&](Index tile) { return args.tail_segments[tile] >= entering; };
      sum = carries.reduce_tails(warp_search<Index>(0, first - 1, first, is_in_segment), first);
    }
#pragma unroll 1
    for (bool is_earlier = ends_here;; is_earlier = false) {
      if (!is_earlier) {
        const Carry own = tail.as<CarryValue>();
        if (ends_here && map.group == 0) {
          sum = scan.sums[(map.groups - 1) * map.lanes + threadIdx.x];
        } else {
          sum.restart(own);
        }
        sum.append(own);
        __syncthreads();
      }
      scan.run(map, sum, !is_earlier && (segment != previous || !has_tile));
      if (!is_earlier) break;
    }
    if (!is_last_run) {
      if (has_tile && map.group == map.groups - 1)
        carries.at(args.task_sums, map.tile) = sum.as<TileValue>();
    } else if (has_tile && ends) {
      sum.append(head.as<CarryValue>());
      OutputWriter{args, map}.write(segment, sum);
    }
  }
  if constexpr (kMayBeUnsorted) {
    if (!unsorted) return;
    require(args.sort_state || threadIdx.x,
            "segment_ids must be sorted for a plan with so low a max_workspace_bytes");
    if (args.sort_state) reduce_by_sorting(args);
  }
}
