// Combines updates with a table of at least 32 bits, by atomics, through the block's own slots.
//
// With `kCounts`, every update is 1.
#include "convert.cuh"
#include "lines.cuh"
#include "reducer.cuh"
#include "slots.cuh"

// `seen` is a guess at what the cell holds. A stale one costs a turn of the loop.
template <class T, class Guess>
__forceinline__ void combine_atomically(T* cell, T value, Guess guess) {
  if constexpr (kOp == Op::sum) {
    atomicAdd(cell, value);
  } else {
    for (Bits<T> seen = bit_cast<Bits<T>>(guess()), expected = ~seen; seen != expected;) {
      const auto next = bit_cast<Bits<T>>(combine(bit_cast<T>(expected = seen), value));
      if (next != seen) seen = atomicCAS(reinterpret_cast<Bits<T>*>(cell), expected, next);
    }
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    accumulate(const Args args) {
  struct Update {
    Index place;
    Value value;
  };
  using Tag = Slots<Index>::Tag;
  const Line line(args);
  const auto add_to_table = [&](Index place, Entry value) {
    Entry* cell = args.table + line.at(kTable, place);
    combine_atomically(cell, value, [&] { return *cell; });
  };

  // Shared memory holds the lines' accumulators and then their tags, laid out as the threads are.
  const int count = args.slots, cells = count * args.block_lines;
  const int step = args.across ? args.block_lines : 1;
  const int first = line.lane * (args.across ? 1 : count);
  Entry* own = reinterpret_cast<Entry*>(dynamic_shared());
  Tag* tags = reinterpret_cast<Tag*>(own + (cells + 1) / 2 * 2);
  const Slots<Index> slots{tags + first, step, count, count == args.extent};
  if (count) {
    for (int i = threadIdx.x; i < cells; i += kThreads) {
      own[i] = identity<Entry>();
      if (!slots.whole) tags[i] = 0;
    }
    __syncthreads();
  }
  if (count && !slots.whole) {
    for (int i = line.turn; i < count; i += args.line_threads) {
      const Index position = line.begin + slots.sampled(i, min(args.part_length, args.length));
      const Index place = position < line.end ? line.place(position) : -1;
      if (place >= 0) slots.offer(place);
    }
    __syncthreads();
  }

  // A thread combines its own run of one place first.
  own += first;
  Index place = -1;
  Entry total = 0;
  const auto end_run = [&] {
    if (place < 0) return;
    const int slot = slots.slot_of(place);
    if (slot < 0) return add_to_table(place, total);
    combine_atomically(own + slot * step, total, [] { return identity<Entry>(); });
  };
  line.visit(
      [&](Index position) {
        return Update{line.place(position),
                      kCounts ? Value{} : args.listed[line.at(kListed, position)]};
      },
      [&](Index, Update update) {
        const Entry value = kCounts ? 1 : widen(update.value);
        if (update.place != place) end_run();
        total = update.place == place ? combine(total, value) : value;
        place = update.place;
      });
  end_run();

  if (!count) return;
  __syncthreads();
  for (int slot = line.turn; line.is_active() && slot < count; slot += args.line_threads) {
    const Entry value = own[slot * step];
    if (value == identity<Entry>()) continue;
    if (sizeof(Value) < sizeof(Entry) && args.owns) {
      Value& cell = reinterpret_cast<Value*>(args.table)[line.at(kTable, slot)];
      cell = narrow<Value>(combine<Entry>(widen(cell), value));
    } else {
      add_to_table(slots.place_of(slot), value);
    }
  }
}

// Makes the cells that have updates forget their own values. Looking first spares a popular cell
// most of its stores.
extern "C" __global__ void __launch_bounds__(kThreads) reset(const Args args) {
  const Line line(args);
  line.visit([&](Index position) { return line.place(position); },
             [&](Index place) {
               const auto bits = [](Entry entry) { return bit_cast<Bits<Entry>>(entry); };
               const Entry held =
                   place < 0 ? identity<Entry>() : args.table[line.at(kTable, place)];
               return bits(held) == bits(identity<Entry>()) ? -1 : place;
             },
             [&](Index, Index place) {
               if (place >= 0) args.table[line.at(kTable, place)] = identity<Entry>();
             });
}
