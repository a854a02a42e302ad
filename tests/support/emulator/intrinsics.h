// CUDA's built-ins and shoal's `intrinsics.cuh`, for g++. Fibers never preempt each other, so
// plain reads and writes are atomic.
#define SHOAL_INTRINSICS

#define __global__ __attribute__((visibility("default")))
#define __shared__ static
#define __forceinline__ inline
#define __launch_bounds__(...)
#define memcpy __builtin_memcpy

#pragma GCC visibility push(default)
#include "runtime.h"
#pragma GCC visibility pop
#include "types.cuh"

template <class T>
T min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
T max(T a, T b) {
  return a < b ? b : a;
}
inline int __ffs(uint32 bits) { return __builtin_ffs(bits); }
inline int __clzll(uint64 bits) { return bits ? __builtin_clzll(bits) : 64; }
inline uint32 __byte_perm(uint32 low, uint32 high, uint32 selector) {
  const uint64 bytes = uint64(high) << 32 | low;
  uint32 result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xFF) << 8 * i;
  return result;
}
inline int __popc(uint32 bits) { return __builtin_popcount(bits); }

inline void __syncthreads() { block_barrier(false); }
inline bool __syncthreads_or(bool vote) { return block_barrier(vote); }
inline void __syncwarp() { warp_exchange(0); }

template <class T>
T __shfl_sync(uint32, T value, int lane) {
  return bit_cast<T>(Bits<T>(warp_exchange(bit_cast<Bits<T>>(value))[lane % kWarp]));
}
template <class T>
T __shfl_up_sync(uint32 mask, T value, int distance) {
  const int lane = threadIdx.x % kWarp;
  return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}
template <class T>
T __shfl_xor_sync(uint32 mask, T value, int bits) {
  return __shfl_sync(mask, value, threadIdx.x ^ bits);
}
inline uint32 __match_any_sync(uint32, uint32 value) {
  const uint64* values = warp_exchange(value);
  uint32 bits = 0;
  for (int lane = 0; lane < kWarp; ++lane) bits |= uint32(values[lane] == value) << lane;
  return bits;
}
inline uint32 __ballot_sync(uint32, bool vote) {
  const uint64* votes = warp_exchange(vote);
  uint32 bits = 0;
  for (int lane = 0; lane < kWarp; ++lane) bits |= votes[lane] << lane;
  return bits;
}

inline bool __any_sync(uint32 mask, bool vote) { return __ballot_sync(mask, vote); }

template <class T>
T exchange(T* cell, T value) {
  const T old = *cell;
  *cell = value;
  return old;
}
template <class T>
T atomicExch(T* cell, T value) {
  return exchange(cell, value);
}
template <class T>
T atomicAdd(T* cell, T value) {
  return exchange<T>(cell, *cell + value);
}
template <class T>
T atomicOr(T* cell, T value) {
  return exchange<T>(cell, *cell | value);
}
template <class T>
T atomicMax(T* cell, T value) {
  return exchange(cell, max(*cell, value));
}
template <class T>
T atomicMin(T* cell, T value) {
  return exchange(cell, min(*cell, value));
}
template <class T>
T atomicCAS(T* cell, T expected, T value) {
  return exchange(cell, *cell == expected ? value : *cell);
}

inline float32 to_float32(float16 half) { return bit_cast<_Float16>(half); }
inline float16 to_float16(float32 value) { return bit_cast<float16>(_Float16(value)); }

template <class T>
T exponential(T x) {
  return __builtin_exp(x);
}
template <class T>
T fast_exponential(T x) {
  return exponential(x);
}
template <class T>
T fast_reciprocal(T x) {
  return 1 / x;
}
template <class T>
T logarithm(T x) {
  return __builtin_log(x);
}
template <class T>
T square_root(T x) {
  return __builtin_sqrt(x);
}

template <class T>
T multiply_add(T a, T b, T c) {
  return float64(a) * b + c;
}
template <class T>
T absolute(T x) {
  return __builtin_fabs(x);
}
template <class T>
T split_exponent(T x, int* power) {
  return __builtin_frexp(x, power);
}
template <class T>
T times_power_of_two(T x, int power) {
  return __builtin_ldexp(x, power);
}
inline int nearest_int(float64 x) {
  return x == x ? max(-0x1p31, min(__builtin_rint(x), 0x1p31 - 1)) : 0;
}
inline float64 __dadd_rn(float64 a, float64 b) { return a + b; }
inline float64 __dmul_rn(float64 a, float64 b) { return a * b; }
inline float32 __double2float_ru(float64 x) {
  return float32(x) < x ? __builtin_nextafterf(x, __builtin_inff()) : x;
}

inline void require(bool condition, const char* message) {
  if (!condition) fail_assertion(message);
}

inline uint32 shared_address(const void* at) {
  return static_cast<const uint8*>(at) - dynamic_shared();
}
template <class T>
T load_shared(uint32 address) {
  return *reinterpret_cast<const T*>(dynamic_shared() + address);
}

inline void store_word(Word128* to, Word128 quad) { *to = quad; }
template <class T>
T load_relaxed(const T* from) {
  return *from;
}
template <class T>
void store_relaxed(T* to, T value) {
  *to = value;
}
inline void cp_async(Word128* to, const Word128* from) { *to = *from; }
inline void cp_async_wait_all() {}
inline void pdl_wait() {}
inline void pdl_launch_dependents() {}
inline void pause() {}
inline void __threadfence() {}
