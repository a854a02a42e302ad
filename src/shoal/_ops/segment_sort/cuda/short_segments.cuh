// Sorts the short slices, writes their results, and lists the longer ones for another kernel.
//
// The blocks divide the merge path of rows and segments, so that each has about the same work at
// any skew: segment `s` belongs to the block that holds `start(s) + s * segment_cost`. A block
// copies its rows to shared memory, and bins its slices by their length, rounded up to a power of
// two. Each warp then takes as many slices from a bin as its network holds. So loads and stores
// coalesce whatever the lengths, and a slice is padded to at most twice its length.
//
// If the whole path is short, a block takes several columns, one after another.
//
// The results are the sorted slices, or with `kTopK` their first k, or with `kQuantiles` those.
#include "results.cuh"
#include "stage.cuh"
#include "warp_sort.cuh"

struct Args : OrderArgs {
  int64 path_length;   // per block, at most kPathLength
  int64 segment_cost;  // in rows
  int64 block_columns;
  int64 column_groups;
};

constexpr int kWarps = kThreads / kWarp, kMaxRows = kPathLength + kShortLength;
constexpr bool kSorts = !kTopK && !kQuantiles;
constexpr uint16 kNotShort = 0xFFFF;

// One thread ranks a tiny slice by counting. Bin `b` has the other slices that are padded to
// `kShortLength >> b`. A thread of the network has `kItems`, or more if a warp needs that.
constexpr int kTinyLength = 4, kItems = 16;
constexpr int kBins = kShortLength == 1024 ? 7 : 6;
static_assert(kShortLength >> (kBins - 1) == kItems);

// Returns where a bin starts in the list of slices. Each bin has room for the most that fit.
__forceinline__ constexpr int bin_start(int bin) {
  int start = 0;
  for (int i = 0; i < kBins; ++i) {
    const int shortest = (i == kBins - 1 ? kTinyLength : kShortLength >> (i + 1)) + 1;
    if (i < bin) start += kMaxRows / shortest;
  }
  return start;
}

// The block's rows. A slot is a place in `[width, N]`, counted from the block's first.
struct Rows {
  const Value* values;
  uint16* sources;  // for each slot in sorted order, the slot that its element comes from
  Direction<Value> direction;

  // The gap after every 32 entries avoids bank conflicts, and keeps pairs of entries together.
  __forceinline__ uint16& source(int slot) const { return sources[slot + slot / kWarp * 2]; }

  __forceinline__ void sort_tiny(int start, int length) const {
    KeyOf<Value> keys[kTinyLength];
#pragma unroll
    for (int i = 0; i < kTinyLength; ++i) {
      keys[i] = i < length ? direction.key(values[start + i]) : kLastKey<Value>;
    }
#pragma unroll
    for (int i = 0; i < kTinyLength; ++i) {
      int rank = 0;
#pragma unroll
      for (int j = 0; j < kTinyLength; ++j) rank += j < i ? keys[j] <= keys[i] : keys[j] < keys[i];
      if (i < length) source(start + rank) = start + i;
    }
  }

  // Finds the first `end` ranks of a slice. The whole warp calls this, with `1 << bits` the same.
  template <int kCount>
  __forceinline__ void sort(int start, int length, int bits, int end) const {
    const int lanes = (1 << bits) / kCount, lane = threadIdx.x & (lanes - 1);
    WarpSlice<kCount> slice{values + start, direction, length, bits, lanes, lane};
    slice.sort(end);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (lane * kCount + i < end) source(start + lane * kCount + i) = start + slice.index(i);
    }
  }
};

struct Bins {
  uint32 counts[kBins];
  uint32 slices[bin_start(kBins)];  // each is `start << 16 | length`

  __forceinline__ void add(int start, int length) {
    const int bits = 64 - __clzll(max(length, kItems) - 1);
    const int bin = __ffs(kShortLength) - 1 - bits;
    slices[bin_start(bin) + atomicAdd(&counts[bin], 1u)] = start << 16 | length;
  }

  // Sorts every slice. The bins count as one list, from the longest slices down, so that shorter
  // slices fill the room that is left in a warp.
  __forceinline__ void sort(const Rows& rows, int ranks) const {
    int ends[kBins];
#pragma unroll
    for (int bin = 0; bin < kBins; ++bin) ends[bin] = (bin ? ends[bin - 1] : 0) + counts[bin];
    const int total = ends[kBins - 1];
#pragma unroll 1
    for (int first = 0, task = 0, taken; first < total; first += taken, ++task) {
      int bits = __ffs(kShortLength) - 1;
#pragma unroll
      for (int end : ends) bits -= end <= first;
      taken = max(kWarp * kItems >> bits, 1);
      if (task % kWarps != threadIdx.x / kWarp) continue;
      const int own = first + threadIdx.x % kWarp * taken / kWarp, at = min(own, total - 1);
      int entry = at;
#pragma unroll
      for (int bin = 1; bin < kBins; ++bin) {
        if (at >= ends[bin - 1]) entry = bin_start(bin) + at - ends[bin - 1];
      }
      const int start = slices[entry] >> 16, length = slices[entry] & 0xFFFF;
      const int end = own < total ? min(length, ranks) : 0;
      if constexpr (kShortLength > kWarp * kItems) {
        if (1 << bits > kWarp * kItems) {
          rows.sort<2 * kItems>(start, length, bits, end);
          continue;
        }
      }
      rows.sort<kItems>(start, length, bits, end);
    }
  }
};

__forceinline__ void require_room(int64 needed, int64 room) {
  require_ordered_offsets(needed <= room);  // Only slices that overlap could need more.
}

// Lists the tiles of a long slice, and zeroes its state. The whole block calls it.
__forceinline__ void list_long_slice(const Args& args, const Slice& slice) {
  __shared__ uint64 earlier;
  const uint32 tiles = (slice.length + args.tile_length - 1) / args.tile_length;
  if (threadIdx.x == 0) {
    earlier = atomicAdd(&args.list_sizes->long_slices_and_tiles, uint64(1) << 32 | tiles);
  }
  __syncthreads();
  const Tile tile{slice, uint32(earlier >> 32), uint32(earlier), 0};
  const int64 full_tiles = args.width * args.num_rows / args.tile_length;
  require_room(tile.slice_number + 1, full_tiles);
  require_room(int64(tile.first_tile) + tiles, 2 * full_tiles);
  for (uint32 i = threadIdx.x; i < tiles; i += kThreads) args.tiles[tile.first_tile + i] = tile;
  uint32* state = &state_of<uint32>(args, tile);
  for (int i = threadIdx.x; i < args.state_words; i += kThreads) state[i] = 0;
}

__forceinline__ void write_sorted(const Args& args, const Index* order, int64 to, Found found) {
  if constexpr (kSorts) {
    if (args.values) args.values[to] = found.value;
    args.indices[to] = row_at(order, found.position);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm) sort_short(const Args args) {
  pdl_wait();
  __shared__ Index bounds[2];
  __shared__ Bins bins;
  __shared__ uint32 source_pairs[(kMaxRows + kMaxRows / kWarp * 2) / 2];
  const Offsets<Id> offsets = offsets_of(args);
  const Index* order = order_of(args);
  const Value* columns = columns_of(args, order);
  const uint32 part = blockIdx.x / uint32(args.column_groups);
  const uint32 column = blockIdx.x % uint32(args.column_groups) * args.block_columns;
  const int num_columns = min(args.width - column, args.block_columns);
  const int thread = threadIdx.x;
  const int64 origin = column * args.num_rows;
  const Index num_rows = args.num_rows, num_segments = args.num_segments;
  const auto position_of = [&](Index place) { return num_columns > 1 ? place % num_rows : place; };

  // Two warps find the block's segments.
  if (thread < 2 * kWarp) {
    const int64 reach = (part + thread / kWarp) * args.path_length;
    const float32 share = reach / (args.num_rows + num_segments * args.segment_cost + 1.f);
    const Index found = warp_search<Index>(0, num_segments, share * num_segments, [&](Index s) {
      return offsets.start(s) + s * args.segment_cost >= reach;
    });
    if (thread % kWarp == 0) bounds[thread / kWarp] = found;
  }
  if (thread < kBins) bins.counts[thread] = 0;
  if constexpr (kSorts) {
    for (int i = thread; i < sizeof(source_pairs) / 4; i += kThreads) source_pairs[i] = ~0u;
    // Skipped rows keep their places.
    const int64 from = part * args.path_length;
    const int64 to = min(from + args.path_length, num_columns * args.num_rows);
    const Index low = offsets.start(0), high = offsets.start(num_segments);
    for (int64 at = from + thread; at < to && (low > 0 || high < num_rows); at += kThreads) {
      const Index position = position_of(at);
      if (position >= low && position < high) continue;
      write_sorted(args, order, origin + at, {columns[origin + at], position});
    }
  }
  __syncthreads();
  const Index first = bounds[0], last = bounds[1];
  if (first >= last) return;
  const uint32 segments = last - first, count = segments * num_columns;
  const auto slice_at = [&](uint32 number) {
    const uint32 further = num_columns > 1 ? number / segments : 0;
    const Index segment = first + (number - further * segments);
    return Slice{offsets.start(segment), offsets.size(segment), segment, column + further};
  };
  const Index begin = offsets.start(first);
  const auto slot_of = [&](const Slice& slice) {
    return Index(slice.column - column) * num_rows + slice.start - begin;
  };

  // Start to load the rows. Only the last slice can be too long to fit.
  const Slice tail = slice_at(count - 1);
  const Index slots = slot_of(tail) + (tail.length <= kShortLength ? tail.length : 0);
  require_ordered_offsets(slots >= 0 && slots <= kMaxRows);
  uint8* free = dynamic_shared();
  const int64 base = origin + begin;
  const Rows rows{stage(free, columns, args.width * args.num_rows, base, base + slots),
                  reinterpret_cast<uint16*>(source_pairs), Direction<Value>(args.descending)};

  // Check the offsets, and then bin the slices.
  bool has_tiny = false;
  for (Index segment = first + thread; segment < last; segment += kThreads) {
    const Index length = offsets.size(segment);
    require_ordered_offsets(length >= 0);
    has_tiny |= length > 1 && length <= kTinyLength;
  }
  has_tiny = __syncthreads_or(has_tiny);
  for (uint32 number = thread; number < count; number += kThreads) {
    const Slice slice = slice_at(number);
    const int start = slot_of(slice);
    if (slice.length == 1) rows.source(start) = start;
    if (slice.length <= kTinyLength || slice.length > args.tile_length) continue;
    if (slice.length <= kShortLength) {
      bins.add(start, slice.length);
    } else {
      const uint32 earlier = atomicAdd(&args.list_sizes->medium_slices, 1u);
      require_room((earlier + int64(1)) * kShortLength, args.width * args.num_rows);
      args.medium_slices[earlier] = slice;
    }
  }
  if (tail.length > args.tile_length) list_long_slice(args, tail);
  cp_async_wait_all();
  __syncthreads();

  // Sort them.
  for (uint32 number = thread; has_tiny && number < count; number += kThreads) {
    const Slice slice = slice_at(number);
    if (slice.length > 1 && slice.length <= kTinyLength) {
      rows.sort_tiny(slot_of(slice), slice.length);
    }
  }
  bins.sort(rows, kTopK ? args.k : kShortLength);
  __syncthreads();

  // Write the results.
  if constexpr (kSorts) {
#pragma unroll 4
    for (int slot = thread; slot < int(slots); slot += kThreads) {
      const int source = rows.source(slot);
      if (source == kNotShort) continue;
      write_sorted(args, order, base + slot, {rows.values[source], position_of(begin + source)});
    }
  } else {
    const uint32 k = args.k;
#pragma unroll 2
    for (uint32 entry = thread; entry < count * k; entry += kThreads) {
      // The results of a top-k lie segment by segment, and quantiles lie quantile by quantile.
      const uint32 run = kTopK ? k : count, outer = entry / run, inner = entry - outer * run;
      const Slice slice = slice_at(kTopK ? outer : inner);
      if (slice.length > kShortLength) continue;
      const auto at_rank = [&, start = int(slot_of(slice))](int rank) {
        const int source = rows.source(start + rank);
        return Found{rows.values[source], slice.start + source - start};
      };
      if constexpr (kTopK) write_top(args, order, slice, inner, at_rank);
      if constexpr (kQuantiles) write_sorted_quantile(args, order, slice, outer, at_rank);
    }
  }
}
