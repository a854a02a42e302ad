// Combines updates with a table of at least 32 bits, by atomics, through the block's own slots.
#include "runs.cuh"
#include "slots.cuh"

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    accumulate(const Args args) {
  using Tag = Slots<Index>::Tag;
  const Line line(args);
  const auto add_to_table = [&](Index place, Entry value) {
    combine_atomically<false>(args.table + line.at(kTable, place), value);
  };

  // Shared memory holds the lines' accumulators and then their tags, laid out as the threads are.
  const int count = args.slots, cells = count * args.block_lines;
  const int step = args.across ? args.block_lines : 1;
  const int first = line.lane * (args.across ? 1 : count);
  const Accumulators own(cells);
  Tag* tags = static_cast<Tag*>(own.end());
  const Slots<Index> slots{tags + first, step, count, count == args.extent};
  if (count) {
    for (int i = threadIdx.x; i < cells; i += kThreads) {
      own.start(i, identity<Local>());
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

  visit_runs(args, line, [&](Index place, Local total, Index) {
    const int slot = slots.slot_of(place);
    if (slot < 0) return add_to_table(place, total);
    own.combine(first + slot * step, total);
  });

  if (!count) return;
  __syncthreads();
  for (int slot = line.turn; line.is_active() && slot < count; slot += args.line_threads) {
    const Entry value = own.total<Entry>(first + slot * step);
    if (value != identity<Entry>()) add_to_table(slots.index_of(slot), value);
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
