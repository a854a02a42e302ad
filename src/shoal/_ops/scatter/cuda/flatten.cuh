// Restates a scatter as a segment reduction of width 1. The segment id of an update is the flat
// index of its element, which the target's strides compute. Updates are copied to `aux` if given.
#include "intrinsics.cuh"
#include "slices.cuh"

extern "C" __global__ void __launch_bounds__(kThreads) flatten_index(const Args args) {
  pdl_wait();
  const Slice slice(args);
  slice.for_each(
      [&](Index position) {
        return Update{slice.index_at(position), args.aux ? slice.value(position) : Value{}};
      },
      [&](Index position, Update update) {
        const int64 to = slice.at(kContiguous, position);
        static_cast<Element*>(args.contiguous)[to] =
            update.idx < 0 ? -1 : slice.at(kTarget, update.idx);
        if (args.aux) static_cast<Value*>(args.aux)[to] = update.value;
      });
}
