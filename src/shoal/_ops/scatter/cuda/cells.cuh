// Passes over every cell of a table, which is the listed array here, before and after atomics.
// A narrow type, or a float32 sum, is accumulated in a dense copy of the wider type `Entry`. A
// mean's counts, of the type `Id`, are the spare array.
#include "convert.cuh"
#include "lines.cuh"

extern "C" __global__ void __launch_bounds__(kThreads) widen_cells(const Args args) {
  const Line line(args);
  line.visit([&](Index position) { return args.listed[line.at(kListed, position)]; },
             [&](Index position, Value value) {
               static_cast<Entry*>(args.dense)[line.at(kDense, position)] = widen(value);
             });
}

// Only cells that have changed are written, so the others keep their bits.
extern "C" __global__ void __launch_bounds__(kThreads) finish_cells(const Args args) {
  struct Cell {
    Value old;
    Entry total;
    Id count;
  };
  const Line line(args);
  line.visit(
      [&](Index position) {
        const int64 cell = line.at(kDense, position);
        const Value old = args.listed[line.at(kListed, position)];
        const Entry total =
            kIsSame<Entry, Value> ? widen(old) : static_cast<Entry*>(args.dense)[cell];
        return Cell{old, total, kOp == Op::mean ? static_cast<Id*>(args.spare)[cell] : 0};
      },
      [&](Index position, Cell cell) {
        if (cell.count) cell.total /= Entry(cell.count + args.include_self);
        if (bit_cast<Bits<Entry>>(cell.total) == bit_cast<Bits<Entry>>(widen_to<Entry>(cell.old)))
          return;
        args.listed[line.at(kListed, position)] = narrow<Value>(cell.total);
      });
}
