// Scans segments by reduce-then-scan, which joins partial results in an order that depends only on
// the shapes and the offsets. Decoupled look-back would round differently from run to run.
//
// The positions are cut into tiles of equal size, so the lengths of the segments do not matter.
//
// 1. `reduce_tiles` reduces the last segment of each tile to a carry. If segments are short, it
//    reads almost nothing.
// 2. `scan_carries` scans the carries within spans of many tiles.
// 3. `scan_tiles` joins the last carry of each span that its first segment crosses, and scans its
//    tile from there. A thread scans consecutive rows of one column.
//
// A few tiles need no second pass, because each can be a span. One tile needs only the third.
// Skipped rows are scanned as segments of their own, and then replaced by 0.
#include "block_scan.cuh"
#include "scanners.cuh"

using Partial = Scanner::Partial;
using Carry = Scanner::Carry;
static_assert(sizeof(Carry) <= kCarryBytes && kItems % 2 == 1 && kItems < 32);

// The tile and the column of a thread, from the number of its block or its warp.
struct Place {
  Index tile;
  int64 column;

  __forceinline__ Place(const Args& args, Lanes lanes, uint32 number, int fold_bits = 0) {
    tile = number / uint32(args.column_tiles);
    const int64 first = int64(number % uint32(args.column_tiles)) << fold_bits;
    column = ((first + (threadIdx.x << fold_bits) / kThreads) << lanes.bits) + lanes.column();
  }
};

__forceinline__ Carry& carry_of(const Args& args, Index tile, int64 column) {
  return static_cast<Carry*>(args.carries)[tile * args.width + min(column, args.width - 1)];
}

// One warp takes each tile but the last.
extern "C" __global__ void __launch_bounds__(kThreads) reduce_tiles(const Args args) {
  pdl_wait();
  check_all_offsets(offsets_of(args), args.checked_segments);
  // Go backward, so that the L2 cache still holds the first tiles when the last pass starts.
  const int64 number =
      (args.tiles - 1) * args.column_tiles - 1 - (int64(blockIdx.x) * kWarps + threadIdx.x / kWarp);
  if (number < 0) return;
  const Lanes lanes{int(args.column_bits)};
  const auto [tile, column] = Place(args, lanes, number);
  const Index begin = tile * lanes.tile_rows(), end = begin + lanes.tile_rows();

  const Boundaries boundaries(args);
  const Index guess = end / (args.num_rows + 1.f) * args.num_segments;
  const Index next = warp_search<Index>(0, args.num_segments + 1, guess,
                                        [&](Index at) { return boundaries[at] >= end; });
  const Index head = next ? min(boundaries[next - 1], end - 1) : 0;
  if (column == 0 && lanes.group() == 0) args.edges[tile] = {next, head / lanes.tile_rows()};

  Scanner scanner(args);
  const Index* order = order_of(args);
  Carry carry = converted<Carry>(scanner.identity());
#pragma unroll 1
  for (Index first = max(head, begin); first < end; first += lanes.chunk_rows()) {
    const Chunk chunk(args, order, first, end, column);
    scanner.fetch(chunk);
    scanner.arrange(chunk);
    const int rows = int(end - first) - lanes.group() * kItems;
    Partial total = scanner.identity();
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (i < rows) total = join(total, scanner.partial(i));
    }
    carry = join(carry, converted<Carry>(warp_total(lanes, total)));
  }
  if (column < args.width && lanes.group() == 0) carry_of(args, tile, column) = carry;
}

// One block takes each span. `column_bits` and `column_tiles` differ from those of the other
// passes.
extern "C" __global__ void __launch_bounds__(kThreads) scan_carries(const Args args) {
  pdl_wait();
  pdl_launch_dependents();
  const Lanes lanes{int(args.column_bits)};
  const auto [span, column] = Place(args, lanes, blockIdx.x);
  const Index run = (int64(1) << args.span_bits << lanes.bits) / kThreads;
  const Index begin = (span << args.span_bits) + (threadIdx.x >> lanes.bits) * run;
  const Index end = min(begin + run, Index(args.tiles - 1));

  const Carry identity = converted<Carry>(Scanner(args).identity());
  Carry running = identity;
  bool has_head = false;
  const auto advance = [&, column = column](Index tile) {
    const bool is_head = args.edges[tile].first_tile == tile;
    const Carry carry = column < args.width ? carry_of(args, tile, column) : identity;
    running = is_head ? carry : join(running, carry);
    has_head |= is_head;
  };
#pragma unroll 2
  for (Index tile = begin; tile < end; ++tile) advance(tile);
  running = block_scan(lanes, running, has_head, identity).value;
#pragma unroll 1
  for (Index tile = begin; tile < end && column < args.width; ++tile) {
    advance(tile);
    carry_of(args, tile, column) = running;
  }
}

// Joins the carries of the tiles [first, last]. Every warp of the block does the same.
__forceinline__ Carry join_carries(const Args& args, Lanes lanes, Index first, Index last,
                                   int64 column, Carry identity) {
  const Index first_span = first >> args.span_bits, last_span = last >> args.span_bits;
  if (first_span == last_span) return carry_of(args, last, column);
  const Index run = ((last_span - first_span) << lanes.bits) / kWarp + 1;
  const Index begin = first_span + lanes.group() * run, end = min(begin + run, last_span + 1);
  Carry total = identity;
#pragma unroll 4
  for (Index span = begin; span < end; ++span) {
    total = join(total, carry_of(args, min(((span + 1) << args.span_bits) - 1, last), column));
  }
  return warp_total(lanes, total);
}

// Returns a bit for each row of a group, which is set if a segment starts there. The tile
// starts at position `begin`, and holds the boundaries [low, high).
__forceinline__ uint32 find_heads(const Boundaries& boundaries, Lanes lanes, Index begin, int group,
                                  Index low, Index high) {
  constexpr int kBatch = 4;
  __shared__ uint32 heads[kThreads];
  if (low >= high) return 0;
  heads[threadIdx.x] = 0;
  __syncthreads();
  const auto mark = [&](Index position) {
    const Bits<Index> row = position - begin;
    if (row < lanes.tile_rows()) atomicOr(&heads[uint32(row) / kItems], 1u << uint32(row) % kItems);
  };
  if (high - low <= kMaxBoundariesPerRow * max(lanes.tile_rows(), kThreads)) {
#pragma unroll 1
    for (Index at = low + threadIdx.x; at < high; at += kBatch * kThreads) {
      Index batch[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        batch[i] = at + i * kThreads < high ? boundaries[at + i * kThreads] : -1;
      }
#pragma unroll
      for (Index position : batch) mark(position);
    }
  } else {  // Nearly all of the segments are empty, so search for each row instead.
#pragma unroll 1
    for (Index row = begin + threadIdx.x; row < begin + lanes.tile_rows(); row += kThreads) {
      low = bisect(low, high - 1, [&](Index at) { return boundaries[at] >= row; });
      if (boundaries[low] == row) mark(row);
    }
  }
  __syncthreads();
  return heads[group];
}

extern "C" __global__ void __launch_bounds__(kThreads, kMinBlocks) scan_tiles(const Args args) {
  pdl_wait();
  check_all_offsets(offsets_of(args), args.checked_segments);
  const Lanes lanes{int(args.column_bits)};
  const auto [tile, column] = Place(args, lanes, blockIdx.x, args.fold_bits);
  if (tile >= args.tiles) return;
  const int thread = threadIdx.x & ((kThreads >> args.fold_bits) - 1), group = thread >> lanes.bits;
  const Index begin = tile * lanes.tile_rows(), warp = thread / kWarp;
  const Edge edge = tile ? args.edges[tile - 1] : Edge{};
  const Index high = tile + 1 < args.tiles ? args.edges[tile].next_boundary : args.num_segments + 1;
  const Boundaries boundaries(args);
  const Index first_kept = boundaries[0], last_kept = boundaries[args.num_segments];

  // The carry and the heads are found while the rows are in flight.
  Scanner scanner(args);
  const Chunk chunk(args, order_of(args), begin + warp * lanes.chunk_rows(), args.num_rows, column);
  scanner.fetch(chunk);
  const Carry identity = converted<Carry>(scanner.identity());
  const Carry carry =
      tile ? join_carries(args, lanes, edge.first_tile, tile - 1, column, identity) : identity;
  const Index first = begin + group * kItems;
  const uint32 heads =
      find_heads(boundaries, lanes, begin, group, edge.next_boundary, high) | (first == 0);
  scanner.arrange(chunk);

  Partial total = scanner.partial(0);
#pragma unroll
  for (int i = 1; i < kItems; ++i) {
    total = heads >> i & 1 ? scanner.partial(i) : join(total, scanner.partial(i));
  }
  const Prefix<Partial> prefix = block_scan(lanes, total, heads != 0, scanner.identity());
  scanner.start(prefix.is_open ? carry : identity, prefix.value);
#pragma unroll
  for (int i = 0; i < kItems; ++i) scanner.step(i, heads >> i & 1);
  if (first < first_kept || first + kItems > last_kept) {
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (first + i < first_kept || first + i >= last_kept) scanner.clear(i);
    }
  }
  scanner.store(chunk);
}
