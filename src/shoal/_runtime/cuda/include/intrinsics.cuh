// Everything that needs PTX or depends on the architecture.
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
// Its relative error grows with -x, which a sum that also holds exp(0) does not notice.
__forceinline__ float32 fast_exponential(float32 x) { return __expf(x); }
__forceinline__ float64 fast_exponential(float64 x) { return exp(x); }
__forceinline__ float32 logarithm(float32 x) { return logf(x); }
__forceinline__ float64 logarithm(float64 x) { return log(x); }
__forceinline__ float32 square_root(float32 x) { return sqrtf(x); }
__forceinline__ float64 square_root(float64 x) { return sqrt(x); }

__forceinline__ float32 absolute(float32 x) { return fabsf(x); }
__forceinline__ float64 absolute(float64 x) { return fabs(x); }
__forceinline__ float32 split_exponent(float32 x, int* power) { return frexpf(x, power); }
__forceinline__ float64 split_exponent(float64 x, int* power) { return frexp(x, power); }
__forceinline__ float32 times_power_of_two(float32 x, int power) { return ldexpf(x, power); }
__forceinline__ float64 times_power_of_two(float64 x, int power) { return ldexp(x, power); }
// It saturates. What NaN gives is not to be relied on.
__forceinline__ int nearest_int(float32 x) { return __float2int_rn(x); }
__forceinline__ int nearest_int(float64 x) { return __double2int_rn(x); }

// A device assertion, for values that have no right answer. It prints `message` and stops the
// kernel, and every later CUDA call of the process fails, so no program can miss it.
__forceinline__ void require(bool condition, const char* message) {
  if (!condition) __assertfail(message, "shoal", 0, "a kernel", sizeof(char));
}

// The block's dynamic shared memory.
__forceinline__ uint8* dynamic_shared() {
  extern __shared__ Word128 dynamic_quads[];
  return reinterpret_cast<uint8*>(dynamic_quads);
}

// Addresses in shared memory as numbers, for arithmetic that pointers do not allow.
__forceinline__ uint32 shared_address(const void* at) { return __cvta_generic_to_shared(at); }
template <class T>
__forceinline__ T load_shared(uint32 address) {
  return *static_cast<const T*>(__cvta_shared_to_generic(address));
}

// Stores to global memory. The compiler would split an assignment of a quad into four.
__forceinline__ void store_word(Word128* to, Word128 quad) {
  asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(quad.x), "r"(quad.y),
               "r"(quad.z), "r"(quad.w)
               : "memory");
}

// Relaxed atomic loads and stores of global memory, for what other blocks write or wait for.
// Sixteen bytes are atomic only in their halves.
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

// Starts a copy from global to shared memory, which `cp_async_wait_all` completes for this thread.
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

// A kernel that begins with this is launched while the one ahead of it is still ending, which hides
// the microseconds that a launch takes. The writes of that one are visible from here on.
__forceinline__ void pdl_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets such a kernel take the places of this one's last blocks.
__forceinline__ void pdl_launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// For a thread that waits for another block.
__forceinline__ void pause() { __nanosleep(256); }

#endif
