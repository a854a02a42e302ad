// The types that settings can name, and their traits. Kernels include no system header.
#pragma once

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;
struct float16 {
  uint16 bits;
};
struct bfloat16 {
  uint16 bits;
};

enum class Op {
  sum,
  mean,
  max,
  min,
  prod,
  logsumexp,
  var,
  std,
  softmax,
  log_softmax,
  center,
  softmax_jvp
};

constexpr int kWarp = 32;
constexpr uint32 kFullMask = ~0u;

template <bool kFirst, class A, class B>
struct ConditionalType {
  using Type = A;
};
template <class A, class B>
struct ConditionalType<false, A, B> {
  using Type = B;
};
template <bool kFirst, class A, class B>
using Conditional = typename ConditionalType<kFirst, A, B>::Type;

template <class A, class B>
constexpr bool kIsSame = false;
template <class A>
constexpr bool kIsSame<A, A> = true;

template <class T>
constexpr bool kIsHalf = kIsSame<T, float16> || kIsSame<T, bfloat16>;
template <class T>
constexpr bool kIsFloat = kIsHalf<T> || kIsSame<T, float32> || kIsSame<T, float64>;
template <class T>
constexpr bool kIsSigned =
    kIsSame<T, int8> || kIsSame<T, int16> || kIsSame<T, int32> || kIsSame<T, int64>;

// The unsigned integer of the size of T.
template <class T>
using Bits = Conditional<sizeof(T) <= 2, Conditional<sizeof(T) == 1, uint8, uint16>,
                         Conditional<sizeof(T) == 4, uint32, uint64>>;

template <class T>
constexpr Bits<T> kSignBit = Bits<T>(1) << (8 * sizeof(T) - 1);

template <class To, class From>
__forceinline__ To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// Decodes an element that Python passed in the low bytes of an int64 argument.
template <class T>
__forceinline__ T from_argument(int64 bits) {
  return bit_cast<T>(Bits<T>(bits));
}

// Sixteen bytes, the most that one instruction moves.
struct alignas(16) Word128 {
  uint32 x, y, z, w;
};
