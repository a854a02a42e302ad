// Writes a graph's COO matrices, each sorted by id, from its edges in both sorted orders.
//
// `count_degrees` finds the runs of equal targets. It adds the end of each run to that node's
// degree and subtracts the start, so even a hub costs two atomics. `write_matrices` then has one
// thread per edge and per added self-loop. A node's loop follows its edges, so the loops of earlier
// nodes shift every entry by the number of its node.
#include "intrinsics.cuh"
#include "search.cuh"

struct Args {
  const Target* targets;
  const Source* sources;  // the `[3, N]` output of `Group`
  Index* transposed_ids;
  Index* transposed_row_indices;
  Weight* transposed_weights;
  Index* ids;
  Index* row_indices;
  Weight* weights;
  Bits<Index>* degrees;  // These leave out existing self-loops if loops are added.
  int64 num_edges;
  int64 num_sources;
  int64 num_targets;
};

__forceinline__ bool is_node(Index node, Index count) {
  return Bits<Index>(node) < Bits<Index>(count);
}

extern "C" __global__ void __launch_bounds__(kThreads) count_degrees(const Args args) {
  pdl_wait();
  const Index edge = Index(blockIdx.x) * kThreads + threadIdx.x;
  if (edge >= args.num_edges) return;
  const Index target = args.targets[edge];
  Index change = kLoops && args.sources[edge] == target ? -1 : 0;
  if (edge == 0 || args.targets[edge - 1] != target) change -= edge;
  if (edge + 1 == args.num_edges || args.targets[edge + 1] != target) change += edge + 1;
  if (change && is_node(target, args.num_targets)) {
    atomicAdd(args.degrees + target, Bits<Index>(change));
  }
}

__forceinline__ Weight weight_of(const Args& args, Index source, Index target) {
  const auto degree = [&](Index node) {
    return is_node(node, args.num_targets) ? Weight(args.degrees[node] + kLoops) : Weight(0);
  };
  const Weight divisor = kSymmetric ? square_root(degree(source) * degree(target)) : degree(target);
  return divisor == 0 ? 0 : 1 / divisor;
}

// One of the two matrices. `ends` holds the sorted end of each edge that becomes its id.
template <class End>
struct Matrix {
  const End* ends;
  Index *ids, *row_indices;
  Weight* weights;

  __forceinline__ void write(Index at, Index id, Index row, Weight weight) const {
    ids[at] = id;
    row_indices[at] = row;
    if (kWeighted) weights[at] = weight;
  }
  __forceinline__ void write_edge(Index edge, Index row, Weight weight) const {
    const Index id = ends[edge];
    write(kLoops ? edge + id : edge, id, kLoops && row == id ? -1 : row, weight);
  }
  __forceinline__ void write_loop(Index node, Index num_edges, Weight weight) const {
    // The loop goes where the node's edges end.
    const Index end = bisect<Index>(0, num_edges, [&](Index edge) { return ends[edge] > node; });
    write(end + node, node, node, weight);
  }
};

extern "C" __global__ void __launch_bounds__(kThreads) write_matrices(const Args args) {
  pdl_wait();
  const Index at = Index(blockIdx.x) * kThreads + threadIdx.x, edges = args.num_edges;
  const Matrix<Target> matrix{args.targets, args.ids, args.row_indices, args.weights};
  const Matrix<Source> transpose{args.sources + args.num_edges, args.transposed_ids,
                                 args.transposed_row_indices, args.transposed_weights};
  if (at < edges) {
    const Index source = args.sources[at], target = args.targets[at];
    require(is_node(source, args.num_sources) && is_node(target, args.num_targets),
            "an index is out of range");
    if (kSymmetric) matrix.write_edge(at, source, weight_of(args, source, target));
    const Index row = args.targets[args.sources[2 * args.num_edges + at]];
    transpose.write_edge(at, row, kWeighted ? weight_of(args, transpose.ends[at], row) : 0);
  } else if (const Index node = at - edges; kLoops && node < args.num_targets) {
    const Weight weight = weight_of(args, node, node);
    matrix.write_loop(node, edges, weight);
    transpose.write_loop(node, edges, weight);
  }
}
