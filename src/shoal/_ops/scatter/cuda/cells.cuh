// Passes over every cell of a table, which is the listed array here, before and after atomics.
// A narrow type is accumulated in a dense copy that is wider. A mean's counts are the spare array.
#include "convert.cuh"
#include "lines.cuh"

using Wide = Widened<Value>;

extern "C" __global__ void __launch_bounds__(kThreads) widen_cells(const Args args) {
  const Line line(args);
  line.visit([&](Index position) { return args.listed[line.at(kListed, position)]; },
             [&](Index position, Value value) {
               static_cast<Wide*>(args.dense)[line.at(kDense, position)] = widen(value);
             });
}

// Only cells that have changed are written, so the others keep their bits.
extern "C" __global__ void __launch_bounds__(kThreads) finish_cells(const Args args) {
  struct Cell {
    Value old;
    Wide total;
    Entry count;
  };
  const Line line(args);
  line.visit(
      [&](Index position) {
        const int64 cell = line.at(kDense, position);
        const Value old = args.listed[line.at(kListed, position)];
        const Wide total = kSame<Wide, Value> ? widen(old) : static_cast<Wide*>(args.dense)[cell];
        return Cell{old, total, kOp == Op::mean ? static_cast<Entry*>(args.spare)[cell] : 0};
      },
      [&](Index position, Cell cell) {
        if (cell.count) cell.total /= Wide(cell.count + args.include_self);
        if (bit_cast<Bits<Wide>>(cell.total) == bit_cast<Bits<Wide>>(widen(cell.old))) return;
        args.listed[line.at(kListed, position)] = narrow<Value>(cell.total);
      });
}
