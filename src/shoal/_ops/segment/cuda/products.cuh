// For each row of sorted segments, the product of the other rows, without dividing.
//
// A thread takes one column of one strip of rows. Going up, it reduces the strip's first and last
// runs of equal ids to two entries. Those entries form a shorter problem of the same kind, whose
// answer is the factor that each run gets from outside the strip. Going down, a row's answer is
// the product of that factor, the rows before it and the rows after it.
//
// Ids that should be sorted are checked first, and the rows sorted if they are not.
#include "fallback_sort.cuh"
#include "scaled.cuh"

// A float64 with its derivatives: part `s` is differentiated along each tangent in the bit set `s`.
// All are multiplied by two to the power of `exponent`, which keeps them in range.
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

  // Keeps the greatest part so near 1 that a product of two jets cannot overflow or vanish.
  __forceinline__ void rescale() {
    constexpr int kOne = 1023, kReach = 200, kInfinite = 2047;  // as a float64 stores exponents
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
  const Id* order;  // the row of `data` that each id belongs to, if they had to be sorted
  const Value* scale;
  const Value* first;
  const Value* second;
  Value* output;
  Jet* entries;  // what a level above the first reads, and overwrites with its answers
  const Index* entry_ids;
  Jet* ends;  // the next level's entries
  Index* end_ids;
  int32* disorder;
  Regrouping* regrouping;
  int64 parts;
  int64 num_rows;  // of `data`, or of `entries`
  int64 num_segments;
  int64 width;
  int64 strip_rows;
  int64 is_last;  // whether there is one strip, and so nothing outside it
};

struct DataRows {
  const Args& args;
  int64 column;
  const Index* regrouped;  // the order of the rows, if their ids turned out not to be sorted

  __forceinline__ Index of(Index row) const {
    const Ids<Id> ids{args.ids, 0, Index(args.num_segments)};
    return ids.of(regrouped ? regrouped[row] : row);
  }
  __forceinline__ int64 offset(Index row) const {
    return (kPermuted ? args.order[row] : regrouped ? regrouped[row] : row) * args.width + column;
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
    if (is_kept(segment, args.num_segments)) {
      float64 scale = args.scale ? widen(args.scale[segment * args.width + column]) : 1;
      int power = 0;
      if constexpr (kIsSame<Value, float64>) scale = split_exponent(scale, &power);
      result = jet.part[Jet::kParts - 1] * scale;
      if (jet.exponent + power) result = with_exponent(result, jet.exponent + power);
    }
    args.output[offset(row)] = narrow<Value>(result);
  }
};

struct EntryRows : Ids<Index> {
  const Args& args;
  int64 column;

  __forceinline__ Jet load(Index row) const { return args.entries[row * args.width + column]; }
  __forceinline__ void store(Index row, Index, const Jet& jet) const {
    args.entries[row * args.width + column] = jet;
  }
};

struct Strip {
  int64 number, column;
  Index begin, end;

  __forceinline__ Strip(const Args& args) {
    const int64 thread = int64(blockIdx.x) * kThreads + threadIdx.x;
    number = thread / args.width;
    column = thread % args.width;
    begin = min(number * args.strip_rows, args.num_rows);
    end = min(begin + args.strip_rows, args.num_rows);
  }
  __forceinline__ Jet& outer(const Args& args, int side) const {
    return args.ends[(2 * number + side) * args.width + column];
  }
};

// The product of the rows of one segment that were seen so far, in either direction.
struct Run {
  Index segment;
  Jet product;

  // What the run holds for a row of `next`, which starts a new run if it differs.
  __forceinline__ Jet enter(Index next) {
    if (next != segment) *this = {next, {{1}}};
    return product;
  }
  __forceinline__ void take(Index next, const Jet& jet) { product = enter(next) * jet; }
};

template <class Rows>
__forceinline__ void go_up(const Args& args, const Strip& strip, const Rows& rows) {
  if (strip.begin == strip.end) return;
  const Index first_segment = rows.of(strip.begin);
  Run head{first_segment, {{1}}}, tail = head;
  for (Index row = strip.begin; row < strip.end; ++row) {
    const Index segment = rows.of(row);
    const Jet jet = rows.load(row);
    if (segment == first_segment) {
      head.take(segment, jet);
    } else {
      tail.take(segment, jet);
    }
  }
  strip.outer(args, 0) = head.product;
  strip.outer(args, 1) = tail.product;
  if (strip.column == 0) {
    args.end_ids[2 * strip.number] = head.segment;
    args.end_ids[2 * strip.number + 1] = tail.segment;
  }
}

template <class Rows>
__forceinline__ void go_down(const Args& args, const Strip& strip, const Rows& rows) {
  if (strip.begin == strip.end) return;
  Run before{rows.of(strip.begin), {{1}}}, after{rows.of(strip.end - 1), {{1}}};
  if (!args.is_last) {
    before.product = strip.outer(args, 0);
    if (after.segment != before.segment) after.product = strip.outer(args, 1);
  }
  // Walk back once, keeping the run that follows each batch of rows.
  Run following[kLongestStrip / kBatchRows];
  const int batches = (strip.end - strip.begin + kBatchRows - 1) / kBatchRows;
  following[batches - 1] = after;
  for (Index row = strip.end - 1; row >= strip.begin + kBatchRows; --row) {
    after.take(rows.of(row), rows.load(row));
    const int passed = row - strip.begin;
    if (passed % kBatchRows == 0) following[passed / kBatchRows - 1] = after;
  }
  // Within a batch, walk back and then forward in registers.
  for (int batch = 0; batch < batches; ++batch) {
    const Index first = strip.begin + batch * kBatchRows;
    Index segments[kBatchRows];
    Jet jets[kBatchRows], later[kBatchRows];
    after = following[batch];
#pragma unroll
    for (int i = kBatchRows - 1; i >= 0; --i) {
      const Index row = min(first + i, strip.end - 1);
      segments[i] = rows.of(row);
      jets[i] = rows.load(row);
      later[i] = after.enter(segments[i]);
      if (row == first + i) after.take(segments[i], jets[i]);
    }
#pragma unroll
    for (int i = 0; i < kBatchRows; ++i) {
      if (first + i >= strip.end) break;
      rows.store(first + i, segments[i], before.enter(segments[i]) * later[i]);
      before.take(segments[i], jets[i]);
    }
  }
}

__forceinline__ DataRows data_rows(const Args& args, const Strip& strip) {
  const bool regrouped = !kPermuted && args.regrouping && *args.disorder;
  return {args, strip.column, regrouped ? Regrouped(args.regrouping, 0).order : nullptr};
}

__forceinline__ EntryRows entry_rows(const Args& args, const Strip& strip) {
  return {{args.entry_ids, 0, Index(args.num_segments)}, args, strip.column};
}

extern "C" __global__ void __launch_bounds__(kThreads) find_disorder(const Args args) {
  const Ids<Id> ids{args.ids, 0, Index(args.num_segments)};
  if (blockIdx.x == 0 && threadIdx.x == 0) args.regrouping->clear();
  bool disorder = false;
  const int64 step = int64(gridDim.x) * kThreads;
#pragma unroll 8
  for (int64 row = int64(blockIdx.x) * kThreads + threadIdx.x + 1; row < args.num_rows;
       row += step) {
    disorder |= ids.of(row) < ids.of(row - 1);
  }
  if (disorder) *args.disorder = 1;
}

extern "C" __global__ void __launch_bounds__(kThreads) sort_if_needed(const Args args) {
  pdl_wait();
  if constexpr (!kPermuted) {
    if (!*args.disorder) return;
    Crew crew(args.regrouping);
    regroup(crew, {args.ids, 0, Index(args.num_segments)}, args.num_rows, args.parts);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) rows_up(const Args args) {
  const Strip strip(args);
  go_up(args, strip, data_rows(args, strip));
}

extern "C" __global__ void __launch_bounds__(kThreads) entries_up(const Args args) {
  const Strip strip(args);
  go_up(args, strip, entry_rows(args, strip));
}

extern "C" __global__ void __launch_bounds__(kThreads) entries_down(const Args args) {
  const Strip strip(args);
  go_down(args, strip, entry_rows(args, strip));
}

extern "C" __global__ void __launch_bounds__(kThreads) rows_down(const Args args) {
  const Strip strip(args);
  go_down(args, strip, data_rows(args, strip));
}
