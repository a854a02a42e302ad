// Computes the dot product of each head of each row with the same head of its segment's values. A
// team of consecutive lanes shares one product, and keeps a batch of products in flight.
#include "compensated.cuh"
#include "convert.cuh"
#include "vector.cuh"

struct Args {
  const Value* values;
  const Id* ids;
  const Value* data;
  const RowIndex* row_indices;
  Result* output;
  int64 num_products;  // rows times heads
  int64 num_segments;
  int64 data_rows;
  int64 heads;
  int64 head_dim;  // columns per head
  int64 lanes;     // per team: a power of two
};

extern "C" __global__ void __launch_bounds__(kThreads) dot_heads(const Args args) {
  pdl_wait();
  using Values = Vector<Value, kVector>;
  const int lanes = args.lanes, teams = kThreads / lanes, lane = threadIdx.x % lanes;
  const Index first = Index(blockIdx.x) * teams * kBatchRows + threadIdx.x / lanes;
  const Index heads = args.heads, last = args.num_products - 1;

  // Locate the operands. A skipped row reads row 0, and ignores it.
  bool valid[kBatchRows];
  int64 value_offsets[kBatchRows], data_offsets[kBatchRows];
#pragma unroll
  for (int i = 0; i < kBatchRows; ++i) {
    const Index product = min(first + i * teams, last),
                row = heads == 1 ? product : product / heads;
    const uint64 segment = args.ids[row],
                 data_row = kGathered ? uint64(args.row_indices[row]) : row;
    valid[i] = segment < uint64(args.num_segments) && data_row < uint64(args.data_rows);
    value_offsets[i] = valid[i] ? (segment * heads + (product - row * heads)) * args.head_dim : 0;
    data_offsets[i] = valid[i] ? (data_row * heads + (product - row * heads)) * args.head_dim : 0;
  }
  // Each lane sums its share of the columns, with Kahan summation.
  using Wide = Widened<Result>;
  KahanSum<Wide> totals[kBatchRows];
#pragma unroll 1
  for (int64 column = lane * kVector; column < args.head_dim; column += lanes * kVector) {
    Values left[kBatchRows], right[kBatchRows];
    Values::load_batch(right, args.data + column, data_offsets);
    Values::load_batch(left, args.values + column, value_offsets);
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      Wide sum = 0;
      for (int j = 0; j < kVector; ++j) {
        sum += widen_to<Wide>(left[i].at[j]) * widen_to<Wide>(right[i].at[j]);
      }
      totals[i].add(sum);
    }
  }
  // A butterfly reduction adds the lanes of each team.
  Wide sums[kBatchRows];
  for (int i = 0; i < kBatchRows; ++i) sums[i] = totals[i].total;
#pragma unroll 1
  for (int distance = 1; distance < lanes; distance *= 2) {
#pragma unroll
    for (auto& sum : sums) sum += __shfl_xor_sync(kFullMask, sum, distance);
  }
#pragma unroll
  for (int i = 0; i < kBatchRows; ++i) {
    const Index product = first + i * teams;
    if (lane == 0 && product <= last) args.output[product] = narrow<Result>(valid[i] ? sums[i] : 0);
  }
}
