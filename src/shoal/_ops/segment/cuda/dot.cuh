// The dot product of each head of each row with that of its segment's entry. A team of
// neighbouring lanes shares a head, and takes a batch of heads at once.
#include "compensated.cuh"
#include "convert.cuh"
#include "vector.cuh"

struct Args {
  const Value* table;
  const Id* ids;
  const Value* data;
  const Source* sources;
  Result* output;
  int64 num_products;  // rows times heads
  int64 num_segments;
  int64 data_rows;
  int64 heads;
  int64 head;   // its columns
  int64 lanes;  // of a team: a power of two
};

extern "C" __global__ void __launch_bounds__(kThreads) dot_heads(const Args args) {
  using Values = Vector<Value, kVector>;
  const int lanes = args.lanes, teams = kThreads / lanes, lane = threadIdx.x % lanes;
  const Index first = Index(blockIdx.x) * teams * kBatchRows + threadIdx.x / lanes;
  const Index heads = args.heads, last = args.num_products - 1;

  // What is dropped reads the first rows, and ignores them.
  bool kept[kBatchRows];
  int64 entries[kBatchRows], cells[kBatchRows];
#pragma unroll
  for (int i = 0; i < kBatchRows; ++i) {
    const Index product = min(first + i * teams, last),
                row = heads == 1 ? product : product / heads;
    const uint64 segment = args.ids[row], source = kSourced ? uint64(args.sources[row]) : row;
    kept[i] = segment < uint64(args.num_segments) && source < uint64(args.data_rows);
    entries[i] = kept[i] ? (segment * heads + (product - row * heads)) * args.head : 0;
    cells[i] = kept[i] ? (source * heads + (product - row * heads)) * args.head : 0;
  }
  using Wide = Widened<Result>;
  KahanSum<Wide> totals[kBatchRows];
#pragma unroll 1
  for (int64 column = lane * kVector; column < args.head; column += lanes * kVector) {
    Values left[kBatchRows], right[kBatchRows];
    Values::load_batch(right, args.data + column, cells);
    Values::load_batch(left, args.table + column, entries);
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      Wide sum = 0;
      for (int j = 0; j < kVector; ++j) {
        sum += widen_to<Wide>(left[i].at[j]) * widen_to<Wide>(right[i].at[j]);
      }
      totals[i].add(sum);
    }
  }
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
    if (lane == 0 && product <= last) args.output[product] = narrow<Result>(kept[i] ? sums[i] : 0);
  }
}
