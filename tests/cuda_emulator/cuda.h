// The part of CUDA C++ that our kernels use, for g++. Anything else fails to compile.
#pragma once
#include <math.h>

#include <cstddef>
#include <type_traits>
#include <utility>

#include "runtime.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
// Only `extern __shared__` is emulated. This attribute makes a local one an error, not a private variable.
#define __shared__ __attribute__((weak))
#define threadIdx emulator::thread_index()
#define blockIdx emulator::block_index()
#define blockDim emulator::block_size()
#define gridDim emulator::grid_size()
#define UNWATCHED __attribute__((no_sanitize("thread", "undefined"), noinline)) static

inline int __popc(unsigned word) { return __builtin_popcount(word); }
inline int __ffs(unsigned word) { return __builtin_ffs((int)word); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
template <class T> T __ldg(const T* address) { return *address; }

inline void __syncthreads(int line = __builtin_LINE()) { emulator::block_barrier(line); }
inline void __syncwarp(unsigned mask = ~0u, int line = __builtin_LINE()) { emulator::exchange(mask, 0, true, line); }

UNWATCHED unsigned __ballot_sync(unsigned mask, bool vote, int line = __builtin_LINE()) {
    const std::uint64_t* votes = emulator::exchange(mask, vote, false, line);
    unsigned word = 0;
    for (int lane = 0; lane < 32; lane++) word |= (unsigned)votes[lane] << lane;
    return word;
}

template <class T> UNWATCHED T __shfl_sync(unsigned mask, T value, int from, int line = __builtin_LINE()) {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) >= 4);
    union { std::uint64_t word; T number; } slot = {0};
    slot.number = value;
    slot.word = emulator::exchange(mask, slot.word, false, line)[from & 31];
    return slot.number;
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, int flip, int line = __builtin_LINE()) {
    return __shfl_sync(mask, value, (int)threadIdx.x ^ flip, line);
}

template <class T> T __shfl_up_sync(unsigned mask, T value, int distance, int line = __builtin_LINE()) {
    int lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, lane < distance ? lane : lane - distance, line);
}

// Only the overloads that our kernels need, all of which CUDA has. It has no signed 64-bit atomicAdd.
#define ATOMIC(name, T, result)                                                                      \
    UNWATCHED T name(T* address, T value) {                                                          \
        emulator::check_access(address, sizeof(T), emulator::Access::atomic, __builtin_return_address(0)); \
        T old = *address;                                                                            \
        *address = result;                                                                           \
        return old;                                                                                  \
    }
ATOMIC(atomicAdd, unsigned, old + value)
ATOMIC(atomicAdd, unsigned long long, old + value)
ATOMIC(atomicMin, long long, value < old ? value : old)
ATOMIC(atomicMax, long long, value > old ? value : old)
ATOMIC(atomicMax, unsigned long long, value > old ? value : old)

// A load that is meant to race with atomics.
template <class T> UNWATCHED T __ldca(const T* address) {
    emulator::check_access(address, sizeof *address, emulator::Access::atomic, __builtin_return_address(0));
    return *address;
}

namespace emulator {
template <class... Parameters, std::size_t... Place>
UNWATCHED void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<Place...>) {
    kernel(*(Parameters*)arguments[Place]...);
}

template <class... Parameters> UNWATCHED void call(void (*kernel)(Parameters...), void** arguments) {
    call(kernel, arguments, std::index_sequence_for<Parameters...>());
}

template <class... Parameters> UNWATCHED int measure(void (*)(Parameters...), long* sizes) {
    ((*sizes++ = sizeof(Parameters)), ...);
    return sizeof...(Parameters);
}
}  // namespace emulator

#define EXPORT(kernel)                                                                     \
    extern "C" void call_##kernel(void** arguments) { emulator::call(kernel, arguments); } \
    extern "C" int measure_##kernel(long* sizes) { return emulator::measure(kernel, sizes); }
