// Sorts rows by id inside a kernel that has found its ids unsorted.
//
// The host cannot check ids that should be sorted, and sorted ids must not pay for launches that
// they do not need. So every step of this sort runs in one launch, shared among whichever warps are
// resident. It is a stable LSD radix sort of row numbers, five bits per pass, in which each lane of
// a warp counts one digit.
#pragma once

#include "ids.cuh"
#include "scan.cuh"

// The start of the workspace that `FallbackSort` reserves. An earlier launch must `clear` it.
struct SortState {
  alignas(128) uint32 taken;         // tickets handed out
  alignas(128) uint32 done;          // tasks finished
  alignas(128) Index totals[kWarp];  // the count of each digit

  __forceinline__ void clear() { taken = done = 0; }
};

// Runs a sequence of steps with any number of warps, without a grid-wide barrier. A warp takes its
// next task by an atomic ticket. It waits only for tasks with earlier tickets, which running warps
// already hold, so it cannot deadlock on a block that is not resident.
struct TaskQueue {
  SortState* state;
  uint32 ticket, earlier = 0;  // `earlier` counts the tasks of the finished steps.

  __forceinline__ explicit TaskQueue(SortState* state) : state(state), ticket(take()) {}

  // Calls `work(task)` with a whole warp for each task, once all earlier steps are done.
  template <class Work>
  __forceinline__ void step(uint32 tasks, Work work) {
    for (; ticket < earlier + tasks; ticket = take()) {
      while (load_relaxed(&state->done) < earlier) pause();
      __threadfence();
      __syncwarp();
      work(Index(ticket - earlier));
      __threadfence();
      __syncwarp();
      if (threadIdx.x % kWarp == 0) atomicAdd(&state->done, 1u);
    }
    earlier += tasks;
  }

  // Runs a step of at most `tasks` tasks, which calls `work(item)` with one thread per item.
  template <class Work>
  __forceinline__ void step_over(int64 items, uint32 tasks, Work work) {
    tasks = min(int64(tasks), (items + kWarp - 1) / kWarp);
    step(tasks, [&](int64 task) {
#pragma unroll 1
      for (int64 item = task * kWarp + threadIdx.x % kWarp; item < items; item += tasks * kWarp) {
        work(item);
      }
    });
  }

 private:
  __forceinline__ uint32 take() const {
    const uint32 next = threadIdx.x % kWarp == 0 ? atomicAdd(&state->taken, 1u) : 0;
    return __shfl_sync(kFullMask, next, 0);
  }
};

// The permutation that sorts the rows, with skipped rows first, and the ids in that order.
struct SortedRows {
  Index *order, *ids;

  __forceinline__ SortedRows(SortState* state, Index rows)
      : order(reinterpret_cast<Index*>(state + 1)), ids(order + rows) {}
};

// Returns the mask of the `present` lanes whose digit equals this lane's number.
__forceinline__ uint32 lanes_with_own_digit(int digit, bool present) {
  uint32 lanes = __ballot_sync(kFullMask, present);
#pragma unroll
  for (int bit = 1; bit < kWarp; bit *= 2) {
    const uint32 set = __ballot_sync(kFullMask, digit & bit);
    lanes &= threadIdx.x & bit ? set : ~set;
  }
  return lanes;
}

// Sorts the rows in `parts` of one warp each. The result is ready in the queue's next step.
__forceinline__ SortedRows fallback_sort(TaskQueue& queue, const Ids<Id>& ids, Index rows,
                                         int parts) {
  constexpr int kDigitBits = 5, kInFlight = 4;
  const SortedRows result(queue.state, rows);
  Index* const counts = result.ids + rows;  // [digit, part]
  const int lane = threadIdx.x % kWarp;
  const Index part_rows = (rows + parts - 1) / parts;
  const auto segment_of = [&](Index row) {
    const Index segment = ids.of(row);
    return segment < ids.num_segments ? segment : -1;
  };
  const int passes = (64 - __clzll(ids.num_segments | 1) + kDigitBits - 1) / kDigitBits;
  Index *from = passes % 2 ? result.ids : result.order,
        *to = passes % 2 ? result.order : result.ids;
#pragma unroll 1
  for (int shift = 0; shift < passes * kDigitBits; shift += kDigitBits) {
#pragma unroll 1
    for (int moves = 0; moves < 2; ++moves) {
      // First count the digits of each part. The second time, scatter its rows.
      queue.step(parts, [&](Index part) {
        Index offset = 0;
        if (moves) {
          const Index total = queue.state->totals[lane];
          offset = inclusive_warp_sum(total) - total + counts[lane * parts + part];
        }
        const Index end = min((part + 1) * part_rows, rows);
#pragma unroll 1
        for (Index first = part * part_rows; first < end; first += kInFlight * kWarp) {
          Index row_numbers[kInFlight];
          int digits[kInFlight];
#pragma unroll
          for (int i = 0; i < kInFlight; ++i) {
            const Index at = min(first + i * kWarp + lane, end - 1);
            row_numbers[i] = shift ? from[at] : at;
            digits[i] = (segment_of(row_numbers[i]) + 1) >> shift & (kWarp - 1);
          }
#pragma unroll
          for (int i = 0; i < kInFlight; ++i) {
            const bool present = first + i * kWarp + lane < end;
            const uint32 lanes = lanes_with_own_digit(digits[i], present);
            const int rank = count_lower_lanes(__shfl_sync(kFullMask, lanes, digits[i]));
            const Index start = __shfl_sync(kFullMask, offset, digits[i]);
            if (moves && present) to[start + rank] = row_numbers[i];
            offset += __popc(lanes);
          }
        }
        if (!moves) counts[lane * parts + part] = offset;
      });
      // Between the two, take the exclusive scan of each digit's counts.
      queue.step(moves ? 0 : kWarp, [&](Index digit) {
        Index total = 0;
#pragma unroll 1
        for (int part = lane; part - lane < parts; part += kWarp) {
          const Index count = part < parts ? counts[digit * parts + part] : 0;
          const Index through = total + inclusive_warp_sum(count);
          if (part < parts) counts[digit * parts + part] = through - count;
          total = __shfl_sync(kFullMask, through, kWarp - 1);
        }
        if (lane == 0) queue.state->totals[digit] = total;
      });
    }
    Index* const spare = from;
    from = to, to = spare;
  }
  queue.step_over(rows, parts, [&](int64 at) { result.ids[at] = segment_of(result.order[at]); });
  return result;
}
