// A load-balanced reduction over sorted edges, in a fixed order. All three passes use it.
//
// 1. Every span has the same number of edges. A team walks along its span, and writes each segment
//    that begins and ends there.
// 2. A segment that crosses the start or the end of the span leaves a carry in that side's slot.
// 3. Each further launch has longer spans, and merges their children's carries in the same way,
//    until one span holds every edge. The sorted ids show which slots are in use.
//
// A `Pass` has these members:
//
// - `Own` and `Far`, the operands of a segment and of a neighbor, with `load_own` and `load_far`.
// - `Partial`, a lane's part of a segment's result, with `none` and `merge`.
// - `add`, which takes one edge, `write`, which finishes a segment, and `clear`, for an empty one.
// - If `kHasTotal`, a `total` over all segments, which uses a third slot, and `write_total`.
#pragma once

#include "scores.cuh"
#include "search.cuh"

// Returns an index that may be null, or -1 unless it is from 0 to `count - 1`.
template <class T>
__forceinline__ Index index_at(const T* indices, Index at, Index count) {
  const Index index = indices ? clamp<Index>(indices[at], -1, count) : at;
  return index < count ? index : -1;
}

// Returns the segment at a position of the sorted edges, or -1 if there is none.
__forceinline__ Index segment_at(const Args& args, int64 position) {
  if (position < 0 || position >= args.num_edges) return -1;
  return index_at(args.segments, position, args.num_segments);
}

// Returns the segment that has edges on both sides of a position, or -1.
__forceinline__ Index crossing(const Args& args, int64 position) {
  const Index before = segment_at(args, position - 1);
  return before == segment_at(args, position) ? before : -1;
}

// The slots of a span's carries.
constexpr int kStart = 0, kEnd = 1, kTotal = 2;

// Sends the partial results of one span to the output or to its carries.
template <class Pass>
struct Emitter {
  using Partial = typename Pass::Partial;
  using Words = Vector<Word128, sizeof(Partial) / sizeof(Word128)>;
  static_assert(sizeof(Partial) == kCarryBytes);
  static constexpr int kSlots = 2 + Pass::kHasTotal;

  const Pass& pass;
  const Args& args;
  const Team& team;
  const Index span, before, after;  // The last two are the segments next to the span.

  __forceinline__ Emitter(const Pass& pass, Index span)
      : pass(pass),
        args(pass.args),
        team(pass.team),
        span(span),
        before(segment_at(args, span * args.span_edges - 1)),
        after(segment_at(args, (span + 1) * args.span_edges)) {}

  __forceinline__ int64 locate(Index owner, int slot) const {
    const int64 lane =
        ((int64(owner) * kSlots + slot) * args.heads + team.head) * kLanes + team.lane;
    return lane * (sizeof(Partial) / sizeof(Word128));
  }

  __forceinline__ Partial load(Index child, int slot) const {
    return bit_cast<Partial>(Words::template load<true>(args.carries_in + locate(child, slot)));
  }

  __forceinline__ void carry(int slot, const Partial& partial) const {
    bit_cast<Words>(partial).store_aligned(args.carries_out + locate(span, slot));
  }

  __forceinline__ void emit(Index segment, const Partial& partial) const {
    if (segment < 0 || !team.writes) return;
    if (segment == before || segment == after)
      return carry(segment == before ? kStart : kEnd, partial);
    pass.write(segment, partial);
  }

  __forceinline__ void emit_total(const Partial& total) const {
    if constexpr (Pass::kHasTotal) {
      if (!team.writes) return;
      if (args.span_edges < args.num_edges) return carry(kTotal, total);
      if (span == 0) pass.write_total(total);
    }
  }
};

constexpr bool kReadsEdges = kHasBias || kHasKeep;

// The ends of a staged edge. `neighbor` is -1 if it is skipped, and all are -1 past the last edge.
struct alignas(kReadsEdges ? sizeof(Index) : 2 * sizeof(Index)) StagedEdge {
  Index indices[2 + kReadsEdges];

  __forceinline__ static StagedEdge at(const Args& args, int64 position) {
    Index segment = -1, neighbor = -1, edge = -1;
    if (position < args.num_edges) {
      segment = index_at(args.segments, position, args.num_segments);
      edge = args.order ? args.order[position] : position;
      neighbor = index_at(args.neighbors, edge, args.num_neighbors);
    }
    StagedEdge staged{segment, segment < 0 ? -1 : neighbor};
    if (kReadsEdges) staged.indices[1 + kReadsEdges] = edge;
    return staged;
  }
  __forceinline__ Index segment() const { return indices[0]; }
  __forceinline__ Index neighbor() const { return indices[1]; }
  __forceinline__ Index edge() const { return indices[1 + kReadsEdges]; }
};

// Stages `count` edges of each group's span, after its first `done`, and returns those of the
// thread's group. One entry of padding keeps the groups in different banks of shared memory.
__forceinline__ const StagedEdge* stage_edges(const Args& args, const Team& team, int done,
                                              int count) {
  auto* edges = reinterpret_cast<StagedEdge*>(dynamic_shared());
#pragma unroll 4
  for (int at = threadIdx.x; at < int(args.groups) * count; at += kThreads) {
    const int group = uint32(at) / uint32(count);
    const int64 begin = (team.first_span + group) * args.span_edges + done;
    edges[at + group] = StagedEdge::at(args, begin + at - group * count);
  }
  __syncthreads();
  return edges + team.group * (count + 1);
}

template <bool kAligned, class Pass>
__forceinline__ void walk_span(Pass& pass) {
  constexpr int kBatch = kAligned ? kBatchEdges : 1;
  const Args& args = pass.args;
  const Emitter<Pass> emitter(pass, pass.team.span);
  Index segment = -1;
  auto partial = Pass::Partial::none();
  typename Pass::Own own{};
  for (int done = 0; done < int(args.span_edges); done += args.staged_edges) {
    if (done) __syncthreads();
    const int count = min(int(args.staged_edges), int(args.span_edges) - done);
    const StagedEdge* edges = stage_edges(args, pass.team, done, count);
#pragma unroll 1
    for (int first = 0; first < count; first += kBatch) {
      // Start all the loads of a batch before the first is needed. A skipped edge reads node 0.
      StagedEdge batch[kBatch];
      typename Pass::Far far[kBatch];
      EdgeTerms terms[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        batch[i] = edges[first + i];
        far[i] = pass.template load_far<kAligned>(max(batch[i].neighbor(), Index(0)));
        terms[i] = pass.load_terms(max(batch[i].edge(), Index(0)));
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (const Index next = batch[i].segment(); next != segment) {
          emitter.emit(segment, partial);
          own = pass.template load_own<kAligned>(max(next, Index(0)));
          segment = next;
          partial = Pass::Partial::none();
        }
        pass.add(partial, own, far[i], terms[i], batch[i]);
      }
    }
  }
  emitter.emit(segment, partial);
  if constexpr (Pass::kHasTotal) emitter.emit_total(pass.total);
}

// Each thread searches for one segment, and its warp clears those that have no edge.
template <class Pass>
__forceinline__ void fill_empty_segments(const Args& args) {
  const Index first = Index(blockIdx.x - args.tile_blocks) * kThreads + threadIdx.x / kWarp * kWarp;
  const Index segment = first + threadIdx.x % kWarp, edges = args.num_edges;
  const Index start =
      bisect<Index>(0, edges, [&](Index at) { return args.segments[at] >= segment; });
  const bool is_empty = segment < args.num_segments && segment_at(args, start) != segment;
  for (uint32 empty = __ballot_sync(kFullMask, is_empty); empty; empty &= empty - 1) {
    Pass::clear(args, first + __ffs(empty) - 1);
  }
}

// Sets a row of an array to 0, with the threads of a warp.
template <class T>
__forceinline__ void clear_row(T* array, Index row, Index width) {
  for (Index at = threadIdx.x % kWarp; at < width; at += kWarp) array[int64(row) * width + at] = {};
}

template <class Pass>
__forceinline__ void reduce_edges_of(const Args& args) {
  if (blockIdx.x >= args.tile_blocks) return fill_empty_segments<Pass>(args);
  const Team team(args);
  Pass pass(args, team);
  if (pass.is_aligned()) return walk_span<true>(pass);
  walk_span<false>(pass);
}

// Each team takes one child of a span. It merges the runs of carries that begin at that child, as
// far as the span goes. So short runs are merged in parallel, and no run exceeds `kMergedSpans`.
template <class Pass>
__forceinline__ void merge_carries_of(const Args& args) {
  using Partial = typename Pass::Partial;
  const Team team(args);
  const Pass pass(args, team);
  const Index child = team.span, span = child / kMergedSpans;
  const int64 child_edges = args.span_edges / kMergedSpans, begin = child * child_edges;
  if (begin >= args.num_edges) return;
  const Index first = crossing(args, begin), last = crossing(args, begin + child_edges);
  const Emitter<Pass> emitter(pass, span);

#pragma unroll 1
  for (int slot = 0; slot < Emitter<Pass>::kSlots; ++slot) {
    const Index segment = slot == kStart ? first : last != first ? last : -1;
    if ((slot != kEnd && child % kMergedSpans != 0) || (slot != kTotal && segment < 0)) continue;
    Partial partial = emitter.load(child, slot);
    const Index end = gallop<Index>(child + 1, (span + 1) * kMergedSpans, [&](Index other) {
      const int64 position = other * child_edges;
      return slot == kTotal ? position >= args.num_edges : segment_at(args, position) != segment;
    });
#pragma unroll 1
    for (Index next = child + 1; next < end; next += kBatchCarries) {
      Partial carries[kBatchCarries];
#pragma unroll
      for (int i = 0; i < kBatchCarries; ++i) {
        carries[i] = emitter.load(min(next + i, end - 1), slot == kTotal ? kTotal : kStart);
      }
#pragma unroll
      for (int i = 0; i < kBatchCarries; ++i) {
        if (next + i < end) partial.merge(carries[i]);
      }
    }
    if (slot == kTotal) {
      emitter.emit_total(partial);
    } else {
      emitter.emit(segment, partial);
    }
  }
}
