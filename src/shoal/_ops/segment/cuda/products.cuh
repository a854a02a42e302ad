// Computes exclusive products: for each row of sorted segments, the product of the other rows of
// its segment. Nothing is divided.
//
// A thread takes one column of one subtile of rows. The upsweep reduces the subtile's first and
// last runs of equal ids to two carry-outs. Those form a shorter problem of the same kind, whose
// answer is the factor that each run gets from outside its subtile. In the downsweep, a row's
// answer is that factor times the rows before it and the rows after it.
//
// Ids that should be sorted are checked first, and the rows are sorted if they are not.
#include "fallback_sort.cuh"
#include "scaled.cuh"

// A float64 with its derivatives (a hyper-dual number). Part `s` is differentiated along each
// tangent in the bit set `s`. All parts are scaled by 2^`exponent`, which keeps them in range.
struct Jet {
  static constexpr int kParts = 1 << kTangents;
  float64 part[kParts];
  int64 exponent;

  __forceinline__ Jet operator*(const Jet& other) const {
    Jet product;
    for (int s = 0; s < kParts; ++s) {
      product.part[s] = part[0] * other.part[s];
      for (int t = 1; t <= s; ++t) {
        if ((t & s) == t) product.part[s] += part[t] * other.part[s ^ t];
      }
    }
    product.exponent = exponent + other.exponent;
    product.rescale();
    return product;
  }

  // Keeps the greatest part so near 1 that a product of two jets cannot overflow or underflow.
  __forceinline__ void rescale() {
    constexpr int kOne = 1023, kReach = 200, kInfinite = 2047;  // biased float64 exponents
    int top = 0;
    for (float64 each : part) top = max(top, int(bit_cast<uint64>(each) >> 52) & kInfinite);
    if ((top > kOne - kReach && top < kOne + kReach) || top == kInfinite) return;
    const int shift = kOne - min(top, 2 * kOne - 1);
    for (float64& each : part) each *= bit_cast<float64>(uint64(kOne + shift) << 52);
    exponent -= shift;
  }
};

struct Args {
  const Value* data;
  const Id* ids;
  const Id* order;  // the permutation that sorted the ids, if `kPermuted`
  const Value* scale;
  const Value* first;
  const Value* second;
  Value* output;
  Jet* carries_in;  // A later level reads these, and overwrites them with its answers.
  const Index* carry_ids_in;
  Jet* carries_out;
  Index* carry_ids_out;
  int32* unsorted;  // set if ids that should be sorted are not
  SortState* sort_state;
  int64 sort_parts;
  int64 num_items;  // the rows in the first level, and `carries_in` in later ones
  int64 num_segments;
  int64 width;
  int64 subtile_rows;
  int64 is_last;  // whether there is only one subtile, and so nothing outside it
};

struct DataRows {
  const Args& args;
  int64 column;
  const Index* fallback_order;  // null unless the ids turned out to be unsorted

  __forceinline__ Index of(Index row) const {
    const Ids<Id> ids{args.ids, 0, Index(args.num_segments)};
    return ids.of(fallback_order ? fallback_order[row] : row);
  }
  __forceinline__ int64 offset(Index row) const {
    const auto at = kPermuted ? args.order[row] : fallback_order ? fallback_order[row] : row;
    return at * args.width + column;
  }
  __forceinline__ Jet load(Index row) const {
    const int64 at = offset(row);
    Jet jet{{widen(args.data[at])}};
    if constexpr (kTangents > 0) jet.part[1 % Jet::kParts] = widen(args.first[at]);
    if constexpr (kTangents > 1) jet.part[2 % Jet::kParts] = widen(args.second[at]);
    if constexpr (kIsSame<Value, float64>) jet.rescale();
    return jet;
  }
  __forceinline__ void store(Index row, Index segment, const Jet& jet) const {
    float64 result = 0;
    if (is_segment(segment, args.num_segments)) {
      float64 scale = args.scale ? widen(args.scale[segment * args.width + column]) : 1;
      int power = 0;
      if constexpr (kIsSame<Value, float64>) scale = split_exponent(scale, &power);
      result = jet.part[Jet::kParts - 1] * scale;
      if (jet.exponent + power) result = with_exponent(result, jet.exponent + power);
    }
    args.output[offset(row)] = narrow<Value>(result);
  }
};

struct CarriedRows : Ids<Index> {
  const Args& args;
  int64 column;

  __forceinline__ Jet load(Index row) const { return args.carries_in[row * args.width + column]; }
  __forceinline__ void store(Index row, Index, const Jet& jet) const {
    args.carries_in[row * args.width + column] = jet;
  }
};

struct Subtile {
  int64 index, column;
  Index begin, end;

  __forceinline__ Subtile(const Args& args) {
    const int64 thread = int64(blockIdx.x) * kThreads + threadIdx.x;
    index = thread / args.width;
    column = thread % args.width;
    begin = min(index * args.subtile_rows, args.num_items);
    end = min(begin + args.subtile_rows, args.num_items);
  }
  __forceinline__ Jet& carry(const Args& args, int side) const {
    return args.carries_out[(2 * index + side) * args.width + column];
  }
};

// The product of the rows of one segment that were seen so far, in either direction.
struct Run {
  Index segment;
  Jet product;

  // Returns the product so far for a row of segment `next`. A new segment starts a new run.
  __forceinline__ Jet enter(Index next) {
    if (next != segment) *this = {next, {{1}}};
    return product;
  }
  __forceinline__ void take(Index next, const Jet& jet) { product = enter(next) * jet; }
};

template <class Rows>
__forceinline__ void upsweep(const Args& args, const Subtile& subtile, const Rows& rows) {
  if (subtile.begin == subtile.end) return;
  const Index first_segment = rows.of(subtile.begin);
  Run head{first_segment, {{1}}}, tail = head;
  for (Index row = subtile.begin; row < subtile.end; ++row) {
    const Index segment = rows.of(row);
    const Jet jet = rows.load(row);
    if (segment == first_segment) {
      head.take(segment, jet);
    } else {
      tail.take(segment, jet);
    }
  }
  subtile.carry(args, 0) = head.product;
  subtile.carry(args, 1) = tail.product;
  if (subtile.column == 0) {
    args.carry_ids_out[2 * subtile.index] = head.segment;
    args.carry_ids_out[2 * subtile.index + 1] = tail.segment;
  }
}

template <class Rows>
__forceinline__ void downsweep(const Args& args, const Subtile& subtile, const Rows& rows) {
  if (subtile.begin == subtile.end) return;
  Run before{rows.of(subtile.begin), {{1}}}, after{rows.of(subtile.end - 1), {{1}}};
  if (!args.is_last) {
    before.product = subtile.carry(args, 0);
    if (after.segment != before.segment) after.product = subtile.carry(args, 1);
  }
  // Walk back once, saving the suffix product after each batch of rows.
  Run following[kMaxSubtileRows / kBatchRows];
  const int batches = (subtile.end - subtile.begin + kBatchRows - 1) / kBatchRows;
  following[batches - 1] = after;
  for (Index row = subtile.end - 1; row >= subtile.begin + kBatchRows; --row) {
    after.take(rows.of(row), rows.load(row));
    const int passed = row - subtile.begin;
    if (passed % kBatchRows == 0) following[passed / kBatchRows - 1] = after;
  }
  // Within each batch, walk back and then forward in registers.
  for (int batch = 0; batch < batches; ++batch) {
    const Index first = subtile.begin + batch * kBatchRows;
    Index segments[kBatchRows];
    Jet jets[kBatchRows], later[kBatchRows];
    after = following[batch];
#pragma unroll
    for (int i = kBatchRows - 1; i >= 0; --i) {
      const Index row = min(first + i, subtile.end - 1);
      segments[i] = rows.of(row);
      jets[i] = rows.load(row);
      later[i] = after.enter(segments[i]);
      if (row == first + i) after.take(segments[i], jets[i]);
    }
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      if (first + i >= subtile.end) break;
      rows.store(first + i, segments[i], before.enter(segments[i]) * later[i]);
      before.take(segments[i], jets[i]);
    }
  }
}

__forceinline__ DataRows data_rows(const Args& args, const Subtile& subtile) {
  const bool was_sorted_here = !kPermuted && args.sort_state && *args.unsorted;
  return {args, subtile.column, was_sorted_here ? SortedRows(args.sort_state, 0).order : nullptr};
}

__forceinline__ CarriedRows carried_rows(const Args& args, const Subtile& subtile) {
  return {{args.carry_ids_in, 0, Index(args.num_segments)}, args, subtile.column};
}

extern "C" __global__ void __launch_bounds__(kThreads) check_sorted(const Args args) {
  pdl_wait();
  const Ids<Id> ids{args.ids, 0, Index(args.num_segments)};
  if (blockIdx.x == 0 && threadIdx.x == 0) args.sort_state->clear();
  bool unsorted = false;
  const int64 step = int64(gridDim.x) * kThreads;
#pragma unroll 8
  for (int64 row = int64(blockIdx.x) * kThreads + threadIdx.x + 1; row < args.num_items;
       row += step) {
    unsorted |= ids.of(row) < ids.of(row - 1);
  }
  if (unsorted) *args.unsorted = 1;
}

extern "C" __global__ void __launch_bounds__(kThreads) sort_if_needed(const Args args) {
  pdl_wait();
  if constexpr (!kPermuted) {
    if (!*args.unsorted) return;
    TaskQueue queue(args.sort_state);
    fallback_sort(queue, {args.ids, 0, Index(args.num_segments)}, args.num_items, args.sort_parts);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) upsweep_rows(const Args args) {
  pdl_wait();
  const Subtile subtile(args);
  upsweep(args, subtile, data_rows(args, subtile));
}

extern "C" __global__ void __launch_bounds__(kThreads) upsweep_carries(const Args args) {
  pdl_wait();
  const Subtile subtile(args);
  upsweep(args, subtile, carried_rows(args, subtile));
}

extern "C" __global__ void __launch_bounds__(kThreads) downsweep_carries(const Args args) {
  pdl_wait();
  const Subtile subtile(args);
  downsweep(args, subtile, carried_rows(args, subtile));
}

extern "C" __global__ void __launch_bounds__(kThreads) downsweep_rows(const Args args) {
  pdl_wait();
  const Subtile subtile(args);
  downsweep(args, subtile, data_rows(args, subtile));
}
