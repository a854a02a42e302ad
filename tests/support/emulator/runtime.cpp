// Runs a grid one block at a time, with a fiber for each thread.
//
// A warp runs as far as it can before the next one starts, and warps and lanes run in a seeded
// random order, so a missing barrier gives wrong results.
#include "runtime.h"

#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

Dimension threadIdx, blockIdx, gridDim;

namespace {

constexpr int kWarp = 32, kMostThreads = 1024, kStackBytes = 256 << 10, kSharedBytes = 256 << 10;
constexpr unsigned char kPoison = 0xA5;
enum class State { ready, at_warp_barrier, at_block_barrier, done, failed };
enum Status { kSuccess, kDivergentBarrier, kSharedOverrun, kAssertion };

struct Fiber {
  void* context[5];
  bool started;
  State state;
  unsigned long long offered;
};

Fiber fibers[kMostThreads];
void* scheduler[5];
void (*kernel)(const void*);
const void* kernel_args;
const char* assertion;
bool votes, verdict;
unsigned long long exchanged[kWarp];
alignas(16) unsigned char shared[kSharedBytes];
std::mt19937 generator;

// swapcontext would make a system call at every switch.
[[gnu::noinline]] void jump(void** context) { __builtin_longjmp(context, 1); }

[[gnu::noinline]] void suspend(State state) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state;
  if (!__builtin_setjmp(fiber.context)) jump(scheduler);
}

void serve() {
  for (;;) {
    kernel(kernel_args);
    suspend(State::done);
  }
}

[[gnu::noinline]] void resume(int thread) {
  threadIdx.x = thread;
  if (__builtin_setjmp(scheduler)) return;
  if (fibers[thread].started) jump(fibers[thread].context);
  fibers[thread].started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {new char[kStackBytes], 0, kStackBytes};
  makecontext(&context, serve, 0);
  setcontext(&context);
}

int count(int first, int size, State state) {
  const auto matches = [&](const Fiber& fiber) { return fiber.state == state; };
  return std::count_if(fibers + first, fibers + first + size, matches);
}

// Runs a warp until it is done or waits for the block.
bool run_warp(int first) {
  for (;;) {
    const int scramble = generator() % kWarp;
    for (int lane = 0; lane < kWarp; ++lane) {
      const int thread = first + (lane ^ scramble);
      if (fibers[thread].state != State::done) resume(thread);
      if (assertion) return false;
    }
    const int waiting = count(first, kWarp, State::at_warp_barrier);
    if (waiting < kWarp) return waiting == 0;
    for (int lane = 0; lane < kWarp; ++lane) exchanged[lane] = fibers[first + lane].offered;
  }
}

bool run_block(int threads) {
  std::vector<int> warps(threads / kWarp);
  std::iota(warps.begin(), warps.end(), 0);
  for (int thread = 0; thread < threads; ++thread) fibers[thread].state = State::ready;
  for (;;) {
    votes = false;
    std::shuffle(warps.begin(), warps.end(), generator);
    for (int warp : warps) {
      if (!run_warp(warp * kWarp)) return false;
    }
    const int waiting = count(0, threads, State::at_block_barrier);
    if (waiting < threads) return waiting == 0;
    verdict = votes;
  }
}

// Gives up on the fibers that are stuck inside a kernel.
Status abandon() {
  for (Fiber& fiber : fibers) fiber.started = false;
  return assertion ? kAssertion : kDivergentBarrier;
}

}  // namespace

bool block_barrier(bool vote) {
  votes |= vote;
  suspend(State::at_block_barrier);
  return verdict;
}

const unsigned long long* warp_exchange(unsigned long long value) {
  fibers[threadIdx.x].offered = value;
  suspend(State::at_warp_barrier);
  return exchanged;
}

unsigned char* dynamic_shared() { return shared; }

void fail_assertion(const char* message) {
  assertion = message;
  suspend(State::failed);
}

extern "C" const char* failed_assertion() { return assertion; }

extern "C" int launch(void (*entry)(const void*), const void* args, int blocks, int threads,
                      int shared_bytes, unsigned seed) {
  assertion = nullptr;
  kernel = entry;
  kernel_args = args;
  gridDim.x = blocks;
  generator.seed(seed);
  std::vector<int> order(blocks);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), generator);
  unsigned char *guard = shared + shared_bytes, *end = guard + 256;
  for (int block : order) {
    blockIdx.x = block;
    std::fill(shared, end, kPoison);
    if (!run_block(threads)) return abandon();
    if (std::count(guard, end, kPoison) != end - guard) return kSharedOverrun;
  }
  return kSuccess;
}
