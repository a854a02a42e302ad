// Turns a scatter into a segment reduction of width 1. The id of an update is the number of its
// cell, and the table's strides are those that number the cells. Updates are copied if asked.
#include "lines.cuh"

extern "C" __global__ void __launch_bounds__(kThreads) number_cells(const Args args) {
  struct Update {
    Index place;
    Value value;
  };
  const Line line(args);
  line.visit(
      [&](Index position) {
        return Update{line.place(position),
                      args.spare ? args.listed[line.at(kListed, position)] : Value{}};
      },
      [&](Index position, Update update) {
        const int64 to = line.at(kDense, position);
        static_cast<Entry*>(args.dense)[to] = update.place < 0 ? -1 : line.at(kTable, update.place);
        if (args.spare) static_cast<Value*>(args.spare)[to] = update.value;
      });
}
