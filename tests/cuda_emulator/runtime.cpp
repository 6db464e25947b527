// Runs a grid on one CPU thread: a block at a time, a fiber for each CUDA thread, all in a seeded order.
//
// Kernels are compiled with -fsanitize=thread but not linked to its library, so the hooks below see each
// load and store. They stop the launch at an access that is out of bounds or misaligned, or that races:
// it conflicts with another thread's, and no barrier lies between the two. On request they also count.
#include "runtime.h"

#include <dlfcn.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <numeric>
#include <random>
#include <vector>

constexpr std::size_t SHARED_BYTES = 227 << 10, STACK_BYTES = (32 << 10) + 64;
constexpr int WARP = 32, MOST_THREADS = 1024;

unsigned long long shared_words[SHARED_BYTES / 8];

namespace {
using emulator::Access;

// ---- Fibers ----

#ifdef __x86_64__  // swapcontext makes a system call, which would be most of the run time
struct Fiber {
    void** top;
};

__attribute__((naked, noipa)) void switch_fiber(Fiber*, Fiber*) {
    asm("push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15;"
        "mov %rsp, (%rdi); mov (%rsi), %rsp;"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");
}

void start_fiber(Fiber& fiber, char* stack, void (*body)()) {
    void** end = (void**)(stack + STACK_BYTES);
    end[-2] = (void*)body;  // what `ret` finds, after six registers; it leaves the stack as a call would
    fiber.top = end - 8;
}
#else
using Fiber = ucontext_t;

void switch_fiber(Fiber* from, Fiber* to) { swapcontext(from, to); }

void start_fiber(Fiber& fiber, char* stack, void (*body)()) {
    getcontext(&fiber);
    fiber.uc_stack.ss_sp = stack, fiber.uc_stack.ss_size = STACK_BYTES;
    makecontext(&fiber, body, 0);
}
#endif

// ---- The launch under way ----

enum class Wait { none, warp, block, ended };

struct Thread {
    Fiber fiber;
    Wait wait;
    int line;  // of the barrier or warp operation that it waits at
};

struct Warp {
    std::uint64_t brought[WARP], handed[WARP];
    bool orders_memory;
    unsigned barriers;  // a stamp of `ticks`: when it last passed __syncwarp
};

alignas(64) char stacks[MOST_THREADS][STACK_BYTES];
Thread threads[MOST_THREADS];
Warp warps[MOST_THREADS / WARP];
Fiber scheduler;
void (*kernel)(void**);
void** arguments;
unsigned grid_size, block_size, block, current;
std::mt19937_64 chance;
char failure[200];
const void* failed_at;

// Counts each launch, block and barrier. An access is ordered before all that come after a later tick
// of something that both threads took part in.
unsigned ticks = 1, launch_start, block_start, block_barriers;

void note_failure(const char* problem, int line) {
    int length = std::snprintf(failure, sizeof failure, "%s in block %u, thread %u", problem, block, current);
    if (line) std::snprintf(failure + length, sizeof failure - length, ", line %d", line);
}

void pause_thread(Wait wait, int line) {
    threads[current].wait = wait, threads[current].line = line;
    switch_fiber(&threads[current].fiber, &scheduler);
}

void fail(const char* problem, const void* instruction, int line = 0) {
    note_failure(problem, line);
    failed_at = instruction;
    pause_thread(Wait::ended, 0);  // and is never resumed
}

void thread_body() {
    kernel(arguments);
    pause_thread(Wait::ended, 0);
}

// Whether these threads all wait in the same way, at the same line.
bool together(unsigned first, unsigned count, const char* problem) {
    for (current = first; current < first + count; current++) {
        if (threads[current].wait != threads[first].wait || threads[current].line != threads[first].line) {
            note_failure(problem, std::max(threads[current].line, threads[first].line));
            return false;
        }
    }
    return true;
}

// ---- Counting ----

// Of atomics on shared memory: those of lanes, those of whole warps, and the passes that the banks would need for them.
struct BankCounts {
    std::uint64_t lane_atomics, warp_atomics, passes;
} bank_counts;
bool counts_banks;
// Since the warp last met. A lane's n-th turn at an instruction goes with the other lanes' n-th.
std::map<std::pair<const void*, unsigned>, unsigned> turns;
std::map<std::pair<const void*, unsigned>, std::array<unsigned, WARP>> bank_loads;

void note_shared_atomic(const char* address, const void* instruction) {
    bank_loads[{instruction, turns[{instruction, current}]++}][(address - (char*)shared_words) / 4 % WARP]++;
    bank_counts.lane_atomics++;
}

void count_passes() {
    for (const auto& [_, loads] : bank_loads) bank_counts.passes += *std::max_element(loads.begin(), loads.end());
    bank_counts.warp_atomics += bank_loads.size();
    turns.clear(), bank_loads.clear();
}

// Of one array, in one launch.
struct ArrayCounts {
    std::uint64_t reads, writes, items;  // `items` are those that were read at all
    std::uint64_t blocks, most_items;    // the blocks that read any, and the most items of one block
    std::uint64_t last_block, block_items;
};

// Run a warp until it ends or reaches a block barrier, as far ahead of the others as a card could let it.
bool run_warp(unsigned number) {
    Warp& warp = warps[number];
    do {
        unsigned shuffle = chance(), first = shuffle % WARP, step = shuffle / WARP | 1;
        for (unsigned lane = 0; lane < WARP; lane++) {
            current = number * WARP + (first + lane * step) % WARP;
            switch_fiber(&scheduler, &threads[current].fiber);
            if (*failure) return false;
        }
        if (counts_banks) count_passes();
        if (!together(number * WARP, WARP, "the lanes of a warp part ways")) return false;
        std::copy_n(warp.brought, WARP, warp.handed);
        if (threads[number * WARP].wait == Wait::warp && warp.orders_memory) warp.barriers = ++ticks;
    } while (threads[number * WARP].wait == Wait::warp);
    return true;
}

bool run_block(std::size_t shared_bytes) {
    std::generate_n(shared_words, (shared_bytes + 7) / 8, std::ref(chance));
    block_start = block_barriers = ++ticks;
    for (unsigned t = 0; t < block_size; t++) start_fiber(threads[t].fiber, stacks[t], thread_body);
    std::vector<unsigned> order(block_size / WARP);
    std::iota(order.begin(), order.end(), 0);
    do {
        std::shuffle(order.begin(), order.end(), chance);
        if (!std::all_of(order.begin(), order.end(), run_warp)) return false;
        if (!together(0, block_size, "threads miss a barrier")) return false;
        block_barriers = ++ticks;
    } while (threads[0].wait == Wait::block);
    return true;
}

// ---- Memory ----

struct Touch {
    unsigned time;
    unsigned short thread;
};

// The last touch of each kind, kept for the first byte of an access. Of reads it keeps the last two by
// different threads, so that a thread's own read does not hide another's from its write.
struct History {
    Touch write, atomic, reads[2];
};

struct Region {
    const char *start, *stop;
    History* histories;
    ArrayCounts* counts;  // or null
};

std::map<const char*, Region> regions;  // by where they stop
History shared_histories[SHARED_BYTES];
Region shared_region = {(char*)shared_words, (char*)shared_words, shared_histories};

void count_access(ArrayCounts& counts, const History& history, Access kind) {
    (kind == Access::read ? counts.reads : counts.writes)++;
    if (kind != Access::read || history.reads[0].time >= block_start) return;
    counts.items += history.reads[0].time < launch_start;
    if (counts.last_block != block_start) counts.blocks++, counts.last_block = block_start, counts.block_items = 0;
    counts.most_items = std::max(counts.most_items, ++counts.block_items);
}

bool races_with(const Touch& touch, bool shared) {
    if (touch.time < (shared ? block_start : launch_start)) return false;
    if (touch.time < block_start) return true;
    if (touch.thread == current || touch.time < block_barriers) return false;
    return touch.thread / WARP != current / WARP || touch.time >= warps[current / WARP].barriers;
}
}  // namespace

namespace emulator {
Index thread_index() { return {current}; }
Index block_index() { return {block}; }
Index block_size() { return {::block_size}; }
Index grid_size() { return {::grid_size}; }

void block_barrier(int line) { pause_thread(Wait::block, line); }

const std::uint64_t* exchange(unsigned mask, std::uint64_t value, bool orders_memory, int line) {
    if (mask != ~0u) fail("only whole warps are emulated", nullptr, line);
    Warp& warp = warps[current / WARP];
    warp.brought[current % WARP] = value, warp.orders_memory = orders_memory;
    pause_thread(Wait::warp, line);
    return warp.handed;
}

void check_access(const void* address, std::size_t size, Access kind, const void* instruction) {
    const char* at = (const char*)address;
    if (at >= stacks[current] && at < stacks[current] + STACK_BYTES) return;
    bool shared = at >= shared_region.start && at < shared_region.stop;
    auto found = shared ? regions.end() : regions.upper_bound(at);
    const Region& region = found == regions.end() ? shared_region : found->second;
    if (at < region.start || at + size > region.stop) return fail("out of bounds", instruction);
    if (size <= 16 && (size & (size - 1)) == 0 && (std::uintptr_t)at % std::min<std::size_t>(size, 8)) {
        return fail("misaligned access", instruction);
    }

    History& history = region.histories[at - region.start];
    if (region.counts) count_access(*region.counts, history, kind);
    if (counts_banks && shared && kind == Access::atomic) note_shared_atomic(at, instruction);
    bool race = races_with(history.write, shared) || (kind != Access::atomic && races_with(history.atomic, shared));
    for (const Touch& read : history.reads) race |= kind != Access::read && races_with(read, shared);
    if (race) return fail("race with another thread", instruction);
    if (kind == Access::read && (history.reads[0].thread != current || history.reads[0].time < block_start)) {
        history.reads[1] = history.reads[0];
    }
    (kind == Access::read ? history.reads[0] : kind == Access::write ? history.write : history.atomic) = {
        ticks, (unsigned short)current};
}
}  // namespace emulator

// ---- What g++ calls ----

#define HOOK(name, parameters, size, kind)                                                        \
    extern "C" void __tsan_##name parameters {                                                    \
        emulator::check_access(address, size, Access::kind, __builtin_return_address(0)); \
    }
#define HOOKS(size) HOOK(read##size, (void* address), size, read) HOOK(write##size, (void* address), size, write)
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
HOOK(read_range, (void* address, std::size_t size), size, read)
HOOK(write_range, (void* address, std::size_t size), size, write)
extern "C" void __tsan_init() {}

#define UNDEFINED(name) \
    extern "C" void __ubsan_handle_##name() { fail("undefined " #name, __builtin_return_address(0)); }
UNDEFINED(add_overflow) UNDEFINED(sub_overflow) UNDEFINED(mul_overflow) UNDEFINED(negate_overflow)
UNDEFINED(divrem_overflow) UNDEFINED(shift_out_of_bounds) UNDEFINED(float_cast_overflow)

// ---- What Python calls ----

extern "C" void add_region(const char* start, std::size_t size) {
    regions[start + size] = {start, start + size, (History*)std::calloc(size, sizeof(History))};
}

extern "C" void drop_region(const char* start, std::size_t size) {
    std::free(regions.at(start + size).histories);
    regions.erase(start + size);
}

// From now on, add the accesses to the array at `address` to `counts`; with null, no longer.
extern "C" void count_array(const char* address, ArrayCounts* counts) {
    regions.upper_bound(address)->second.counts = counts;
}

// Give the counts so far, and start or stop counting.
extern "C" void count_banks(int counting, BankCounts* counts) {
    *counts = bank_counts, bank_counts = {}, counts_banks = counting;
}

// Returns "" or what went wrong. `offset` is then the instruction's place in the kernel's library, if known.
extern "C" const char* launch(void (*entry)(void**), void** values, unsigned blocks, unsigned size,
                              std::size_t shared_bytes, std::uint64_t seed, std::size_t* offset) {
    kernel = entry, arguments = values, grid_size = blocks, block_size = size;
    *failure = 0, failed_at = nullptr, launch_start = ++ticks;
    shared_region.stop = shared_region.start + shared_bytes;
    chance.seed(seed);
    std::vector<unsigned> order(blocks);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), chance);
    for (unsigned next : order) {
        block = next;
        if (!run_block(shared_bytes)) break;
    }
    Dl_info library;
    *offset = failed_at && dladdr(failed_at, &library) ? (const char*)failed_at - (char*)library.dli_fbase - 1 : 0;
    return failure;
}
