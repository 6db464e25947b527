// What compiled kernels may ask of the emulator.
#pragma once
#include <cstdint>

namespace emulator {
struct Index {
    unsigned x;  // our launches have one dimension
};
Index thread_index();
Index block_index();
Index block_size();
Index grid_size();

enum class Access { read, write, atomic };
void check_access(const void* address, std::size_t size, Access kind, const void* instruction);

void block_barrier(int line);
// Waits for the whole warp, and returns the 32 values that its lanes brought.
const std::uint64_t* exchange(unsigned mask, std::uint64_t value, bool orders_memory, int line);
}  // namespace emulator
