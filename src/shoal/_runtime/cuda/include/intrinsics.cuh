// All code that needs PTX or depends on the architecture. The tests' emulator replaces this file.
#ifndef SHOAL_INTRINSICS
#define SHOAL_INTRINSICS

#include "types.cuh"

__forceinline__ float32 to_float32(float16 half) {
  float32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half.bits));
  return value;
}

__forceinline__ float16 to_float16(float32 value) {
  float16 half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(value));
  return half;
}

#if __CUDA_ARCH__ >= 800
#define SHOAL_ROUNDS_TO_BFLOAT16
__forceinline__ bfloat16 to_bfloat16(float32 value) {
  bfloat16 half;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half.bits) : "f"(value));
  return half;
}
#endif

__forceinline__ float32 exponential(float32 x) { return expf(x); }
__forceinline__ float64 exponential(float64 x) { return exp(x); }
// The relative error grows with -x, which is harmless in a sum that also includes exp(0).
__forceinline__ float32 fast_exponential(float32 x) { return __expf(x); }
__forceinline__ float64 fast_exponential(float64 x) { return exp(x); }
// The error is up to two units in the last place, and `x` must be under 2^126.
__forceinline__ float32 fast_reciprocal(float32 x) { return __fdividef(1, x); }
__forceinline__ float64 fast_reciprocal(float64 x) { return 1 / x; }
__forceinline__ float32 logarithm(float32 x) { return logf(x); }
__forceinline__ float64 logarithm(float64 x) { return log(x); }
__forceinline__ float32 square_root(float32 x) { return sqrtf(x); }
__forceinline__ float64 square_root(float64 x) { return sqrt(x); }

__forceinline__ float32 multiply_add(float32 a, float32 b, float32 c) { return fmaf(a, b, c); }
__forceinline__ float64 multiply_add(float64 a, float64 b, float64 c) { return fma(a, b, c); }
__forceinline__ float32 absolute(float32 x) { return fabsf(x); }
__forceinline__ float64 absolute(float64 x) { return fabs(x); }
__forceinline__ float32 split_exponent(float32 x, int* power) { return frexpf(x, power); }
__forceinline__ float64 split_exponent(float64 x, int* power) { return frexp(x, power); }
__forceinline__ float32 times_power_of_two(float32 x, int power) { return ldexpf(x, power); }
__forceinline__ float64 times_power_of_two(float64 x, int power) { return ldexp(x, power); }
// Rounds to nearest and saturates. The result for NaN is unspecified.
__forceinline__ int nearest_int(float32 x) { return __float2int_rn(x); }
__forceinline__ int nearest_int(float64 x) { return __double2int_rn(x); }

// A device assertion, for inputs that have no correct result. It prints `message` and stops the
// kernel. Every later CUDA call in the process then fails, so the error cannot go unnoticed.
__forceinline__ void require(bool condition, const char* message) {
  if (!condition) __assertfail(message, "shoal", 0, "a kernel", sizeof(char));
}

// The block's dynamic shared memory.
__forceinline__ uint8* dynamic_shared() {
  extern __shared__ Word128 dynamic_words[];
  return reinterpret_cast<uint8*>(dynamic_words);
}

// Shared-memory addresses as integers, for arithmetic that pointers do not allow.
__forceinline__ uint32 shared_address(const void* at) { return __cvta_generic_to_shared(at); }
template <class T>
__forceinline__ T load_shared(uint32 address) {
  return *static_cast<const T*>(__cvta_shared_to_generic(address));
}

// Stores 16 bytes to global memory. The compiler would split a plain assignment into four stores.
__forceinline__ void store_word(Word128* to, Word128 word) {
  asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(word.x), "r"(word.y),
               "r"(word.z), "r"(word.w)
               : "memory");
}

// Relaxed atomic loads and stores of global memory, for communication between blocks. A 16-byte
// load is atomic only in each half.
template <class T>
__forceinline__ T load_relaxed(const T* from) {
  T value;
  if constexpr (sizeof(T) == 16) {
    uint64 halves[2];
    asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(halves[0]), "=l"(halves[1])
                 : "l"(from));
    value = bit_cast<T>(halves);
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(from));
  } else {
    asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(from));
  }
  return value;
}

__forceinline__ void store_relaxed(uint32* to, uint32 value) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(to), "r"(value));
}

__forceinline__ void store_relaxed(uint64* to, uint64 value) {
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(to), "l"(value));
}

// Starts an asynchronous copy from global to shared memory. `cp_async_wait_all` completes it.
__forceinline__ void cp_async(Word128* to, const Word128* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from)
               : "memory");
#else
  *to = *from;
#endif
}

__forceinline__ void cp_async_wait_all() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Programmatic dependent launch: a kernel that begins with this call is launched while the previous
// one finishes, which hides the launch latency. That kernel's writes are visible after the call.
__forceinline__ void pdl_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets a dependent kernel start on the multiprocessors that this kernel's last blocks free.
__forceinline__ void pdl_launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Backs off in a loop that spins on another block.
__forceinline__ void pause() { __nanosleep(256); }

#endif
