// Reads the elements of a table that an index names.
#include "lines.cuh"

extern "C" __global__ void __launch_bounds__(kThreads) gather_cells(const Args args) {
  const Line line(args);
  line.visit([&](Index position) { return line.place(position); },
             [&](Index place) { return place < 0 ? Entry{} : args.table[line.at(kTable, place)]; },
             [&](Index position, Entry entry) { args.listed[line.at(kListed, position)] = entry; });
}
