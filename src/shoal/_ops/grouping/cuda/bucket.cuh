// How a block of id_sort.cuh finds the ids of a bucket, and the counts of its other chunks.
#pragma once

#include "digit_sort.cuh"
#include "id_sort_args.cuh"

// The pieces of one bucket, of which each thread takes a few neighbors.
struct Bucket {
  const uint32* pieces;
  int first_tile, end_tile;
  int before;       // the bucket's ids in the tiles before `first_tile`
  int start, size;  // in the output

  __forceinline__ Bucket(const Args& args, int number)
      : pieces(args.pieces + number * int(args.tiles)) {
    __shared__ uint64 warp_totals[kWarps], total;
    const int each = (int(args.tiles) + kThreads - 1) / kThreads;
    first_tile = threadIdx.x * each, end_tile = min(first_tile + each, int(args.tiles));
    uint64 own = 0;
#pragma unroll 4
    for (int tile = first_tile; tile < end_tile; ++tile) {
      own += uint64(pieces[tile] & 0xFFFF) << 32 | pieces[tile] >> 16;
    }
    const uint64 earlier = exclusive_sum(own, warp_totals);
    if (threadIdx.x == kThreads - 1) total = earlier + own;
    __syncthreads();
    before = uint32(earlier), start = total >> 32, size = uint32(total);
  }

  // Loads the digits of the bucket's ids from `begin` on as keys, and their payloads. `heads` has a
  // cleared bit for each slot.
  __forceinline__ void gather(const Args& args, int begin, DigitSort& into, uint32* heads) const {
    mark_pieces(args, begin, into, heads);
    __syncthreads();
    const uint32 up_to_here = kFullMask >> (kWarp - 1 - threadIdx.x % kWarp);
    const uint32 first_word = uint32(into.first) / kWarp, last = args.length - 1;
    const uint32* distances = into.payloads + first_word * kWarp;
    into.for_each_item([&](int i, int slot) {
      const int head = 63 - __clzll((heads[first_word + i] & up_to_here) | 1);
      into.keys[i] = min(distances[i * kWarp + head] + slot, last);
    });
    __syncwarp();
    Carried carried[kItems];
    into.for_each_item([&](int i, int slot) {
      if constexpr (kCarries) carried[i] = args.carried[into.keys[i]];
      if constexpr (!kCarries) into.payloads[slot] = into.keys[i];
      into.keys[i] = args.entries[into.keys[i]];
    });
    into.for_each_item([&](int i, int slot) {
      if constexpr (kCarries) into.payloads[slot] = carried[i];
      if constexpr (!kCarries) atomicAdd(into.payloads + slot, uint32(int16(into.keys[i])));
      into.keys[i] = slot < into.size ? into.keys[i] >> 16 : into.digits;
    });
  }

 private:
  // Gives the first slot of each piece, and every 32nd slot, the distance to its entry.
  __forceinline__ void mark_pieces(const Args& args, int begin, const DigitSort& into,
                                   uint32* heads) const {
    int slot = before - begin;
#pragma unroll 1
    for (int tile = first_tile; __any_sync(kFullMask, tile < end_tile); ++tile) {
      const uint32 piece = tile < end_tile ? pieces[tile] : 0;
      const int distance = tile * int(args.tile_length) + int(piece & 0xFFFF) - slot;
      int head = max(slot, 0);
      slot += piece >> 16;
      const int end = min(slot, into.size);
      if (head < end) atomicOr(heads + head / kWarp, 1u << head % kWarp);
      const bool is_long = end - head > 8 * kWarp;
#pragma unroll 1
      for (; head < end; head = (head | (kWarp - 1)) + 1) {
        into.payloads[head] = distance;
        if (is_long) break;
      }
      // The whole warp marks the rest of a long piece.
#pragma unroll 1
      for (uint32 lanes = __ballot_sync(kFullMask, is_long); lanes; lanes &= lanes - 1) {
        const auto of_owner = [&](int own) {
          return __shfl_sync(kFullMask, own, __ffs(lanes) - 1);
        };
        const int from = (of_owner(head) | (kWarp - 1)) + 1, to = of_owner(end);
        const int value = of_owner(distance);
#pragma unroll 1
        for (int at = from + threadIdx.x % kWarp * kWarp; at < to; at += kWarp * kWarp) {
          into.payloads[at] = value;
        }
      }
    }
  }
};

// The count of each digit in the chunks of one bucket, as a Fenwick tree over the chunks.
struct ChunkCounts {
  uint32* nodes;
  int chunks, digits;

  // The number of chunks that have added all their counts.
  __forceinline__ uint32* finished() const { return nodes + digits; }

  __forceinline__ void add(int chunk, int digit, uint32 count) const {
#pragma unroll 1
    for (; count && chunk < chunks; chunk |= chunk + 1) atomicAdd(node(chunk) + digit, count);
  }

  // Adds up all the chunks, and those before `end`, with several loads in flight.
  __forceinline__ void read(int end, int digit, uint32& total, uint32& before) const {
    total = before = 0;
#pragma unroll 1
    for (int all = chunks; all | end;) {
#pragma unroll
      for (int i = 0; i < 3; ++i, all &= all - 1, end &= end - 1) {
        total += all ? node(all - 1)[digit] : 0;
        before += end ? node(end - 1)[digit] : 0;
      }
    }
  }

 private:
  __forceinline__ uint32* node(int chunk) const { return nodes + chunk * (digits + 1); }
};
