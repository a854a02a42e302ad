// Writes the edges of equal bins, or copies explicit edges and checks their order.
#include "convert.cuh"
#include "linspace.cuh"

struct Args {
  const Given* given;
  Edge* output;
  int64 count;
  int64 length;  // of each row of given edges
  int64 linspace[4];
};

extern "C" __global__ void __launch_bounds__(kThreads) write_edges(const Args args) {
  pdl_wait();
  const auto linspace =
      bit_cast<Conditional<kIsFloat<Edge>, Linspace, IntegerLinspace>>(args.linspace);
  const int64 at = int64(blockIdx.x) * kThreads + threadIdx.x;
  if (at < args.count) args.output[at] = linspace.edge(at);
}

extern "C" __global__ void __launch_bounds__(kThreads) copy_edges(const Args args) {
  pdl_wait();
  const int64 at = int64(blockIdx.x) * kThreads + threadIdx.x;
  if (at >= args.count) return;
  const Edge edge = widen(args.given[at]);
  require(at % args.length == 0 || widen(args.given[at - 1]) <= edge,
          "edges must increase or stay equal");
  args.output[at] = edge;
}
