// Sorts the rows by id inside a kernel that has found them out of order.
//
// Ids that are expected to be sorted cannot be checked on the host, and must not pay for launches
// that they do not need. So all the steps of this sort run in one launch, shared among whichever of
// its warps are resident. It is a stable radix sort of row numbers, five bits at a time, in which
// each lane of a warp counts one digit.
#pragma once

#include "ids.cuh"
#include "scan.cuh"

// The workspace of `regroup.py`. An earlier launch must `clear` it.
struct Regrouping {
  alignas(128) uint32 taken;
  alignas(128) uint32 done;
  alignas(128) Index totals[kWarp];  // of each digit; the arrays follow

  __forceinline__ void clear() { taken = done = 0; }
};

// Warps that work through the same steps. Each takes the next task by a ticket, and waits only for
// tasks that a running warp already holds, so no warp depends on one that has not started.
struct Crew {
  Regrouping* state;
  uint32 ticket, earlier = 0;  // the tasks of the steps so far

  __forceinline__ explicit Crew(Regrouping* state) : state(state), ticket(take()) {}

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

  // A step of at most `tasks` tasks that calls `work(item)` with one thread for each item.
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

// The rows in the order of their ids, the dropped ones first, and those ids.
struct Regrouped {
  Index *order, *ids;

  __forceinline__ Regrouped(Regrouping* state, Index rows)
      : order(reinterpret_cast<Index*>(state + 1)), ids(order + rows) {}
};

// The lanes that are `present` and whose digit is the number of this lane.
__forceinline__ uint32 lanes_with_own_digit(int digit, bool present) {
  uint32 lanes = __ballot_sync(kFullMask, present);
#pragma unroll
  for (int bit = 1; bit < kWarp; bit *= 2) {
    const uint32 set = __ballot_sync(kFullMask, digit & bit);
    lanes &= threadIdx.x & bit ? set : ~set;
  }
  return lanes;
}

// A warp takes each of the `parts` of the rows. The result is ready in the crew's next step.
__forceinline__ Regrouped regroup(Crew& crew, const Ids<Id>& ids, Index rows, int parts) {
  constexpr int kDigitBits = 5, kInFlight = 4;
  const Regrouped result(crew.state, rows);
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
      // Count the digits of each part, or move its rows to where those counts place them.
      crew.step(parts, [&](Index part) {
        Index place = 0;
        if (moves) {
          const Index total = crew.state->totals[lane];
          place = inclusive_warp_sum(total) - total + counts[lane * parts + part];
        }
        const Index end = min((part + 1) * part_rows, rows);
#pragma unroll 1
        for (Index first = part * part_rows; first < end; first += kInFlight * kWarp) {
          Index held[kInFlight];
          int digits[kInFlight];
#pragma unroll
          for (int i = 0; i < kInFlight; ++i) {
            const Index at = min(first + i * kWarp + lane, end - 1);
            held[i] = shift ? from[at] : at;
            digits[i] = (segment_of(held[i]) + 1) >> shift & (kWarp - 1);
          }
#pragma unroll
          for (int i = 0; i < kInFlight; ++i) {
            const bool present = first + i * kWarp + lane < end;
            const uint32 lanes = lanes_with_own_digit(digits[i], present);
            const int rank = count_lower_lanes(__shfl_sync(kFullMask, lanes, digits[i]));
            const Index start = __shfl_sync(kFullMask, place, digits[i]);
            if (moves && present) to[start + rank] = held[i];
            place += __popc(lanes);
          }
        }
        if (!moves) counts[lane * parts + part] = place;
      });
      // Turn the counts of each digit into their prefix sums.
      crew.step(moves ? 0 : kWarp, [&](Index digit) {
        Index total = 0;
#pragma unroll 1
        for (int part = lane; part - lane < parts; part += kWarp) {
          const Index count = part < parts ? counts[digit * parts + part] : 0;
          const Index through = total + inclusive_warp_sum(count);
          if (part < parts) counts[digit * parts + part] = through - count;
          total = __shfl_sync(kFullMask, through, kWarp - 1);
        }
        if (lane == 0) crew.state->totals[digit] = total;
      });
    }
    Index* const spare = from;
    from = to, to = spare;
  }
  crew.step_over(rows, parts, [&](int64 at) { result.ids[at] = segment_of(result.order[at]); });
  return result;
}
