// Runs one step of `sweep.cuh` in a sort that tries buckets. A slice needs the passes over either
// its buckets or its keys, so many launches are idle. Those end sooner with few blocks, so the
// blocks are all resident, and take the tiles of all slices by ticket.
#pragma once

#include "bucket_map.cuh"
#include "sweep.cuh"

struct LoopArgs : SweepArgs {
  // The union of `active_passes` over the slices that are not bucketed, and `kBucketed` if any is.
  uint32* all_active;
  uint32* step_tickets;  // [step], zeroed
  int64 num_slices;
  int64 step;
};

// A ticket, and the active passes of the slice that it is expected to be in.
struct Task {
  uint32 ticket, slice, active;
};

// Takes a block's next task while it writes a tile.
struct TaskTaker : SweepHooks {
  const LoopArgs& args;
  uint32 expected_ticket;
  Task& task;

  __forceinline__ void take() const {
    if (threadIdx.x > 0) return;
    const uint32 slice = min(expected_ticket / tiles_of(args), uint32(args.num_slices) - 1);
    task = {atomicAdd(args.step_tickets + args.step, 1u), slice, args.active_passes[slice]};
  }
  __forceinline__ void before_writing() const { take(); }
};

// Sorts the tiles of the slices that have this step, and whose `kBucketed` flag equals `flag`.
// `hooks_for(slice, taker)` returns the hooks for each.
template <class HooksFor>
__forceinline__ void sort_tiles(const LoopArgs& args, uint32 flag, HooksFor hooks_for) {
  __shared__ Task tasks[2];
  const uint32 tiles = tiles_of(args), all_active = *args.all_active;
  if (tiles == 0) return;
  Task next{};
  TaskTaker{{}, args, blockIdx.x, next}.take();
  if (flag ? all_active < kBucketed : __popc(all_active & ~kBucketed) <= args.step) return;
#pragma unroll 1
  for (int turn = 0;; turn ^= 1) {
    if (threadIdx.x == 0) tasks[turn] = next;
    __syncthreads();
    const Task task = tasks[turn];
    const uint32 slice = task.ticket / tiles, ticket = args.step * tiles + task.ticket % tiles;
    if (slice >= args.num_slices) return;
    // A wrong guess has still brought the right entry into the cache, most likely.
    const uint32 active = max(slice == task.slice ? task.active : args.active_passes[slice], 1u);
    const TaskTaker taker{{}, args, task.ticket + gridDim.x, next};
    if ((active & kBucketed) == flag && __popc(active) > args.step) {
      const auto own_index = [](Index index) { return index; };
      sort_tile<false>(args, slice, active, ticket, own_index, hooks_for(slice, taker));
    } else {
      taker.take();
    }
  }
}
