// The twins of arithmetic.py, and sums across a warp or a block. There is no float32 anywhere: CuPy
// compiles with -ftz=true, which would flush its denormals.

#define INLINE __device__ __forceinline__
// For loops of a few turns, where unrolling would only take registers from the other warps.
#define ROLLED _Pragma("unroll 1")

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xFFFFFFFFu;
constexpr u64 LOW_HALF = 0xFFFFFFFFull;
constexpr i64 MOST = 0x7FFFFFFFFFFFFFFFll;

INLINE i64 bits_of(f64 x) { return __double_as_longlong(x); }
INLINE f64 float_of(i64 bits) { return __longlong_as_double(bits); }
INLINE f64 power_of_two(int exponent) { return float_of((i64)(exponent + 1023) << 52); }
INLINE f64 infinity() { return float_of(0x7FF0000000000000ll); }
template <class T> INLINE T lesser(T a, T b) { return b < a ? b : a; }
template <class T> INLINE T greater(T a, T b) { return b > a ? b : a; }

INLINE u64 mix(u64 key, i64 counter) {
    u64 x = key + (u64)(counter + 1) * 0x9E3779B97F4A7C15ull;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ull;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBull;
    return x ^ (x >> 31);
}

INLINE int below(u64 word, int limit) { return (int)((word >> 32) * (u64)limit >> 32); }
INLINE f64 fraction(u64 word) { return (f64)(word >> 11) * power_of_two(-53); }

INLINE int exponent_above(f64 x) {
    if (x < power_of_two(-1000)) return (int)(bits_of(x * power_of_two(100)) >> 52) - 1122;
    return (int)(bits_of(x) >> 52) - 1022;
}

// `ldexp`, `log2` and `exp` of arithmetic.py; CUDA's library has taken those names.
INLINE f64 own_ldexp(f64 x, int exponent) {
    exponent = greater(-2044, lesser(exponent, 2046));
    int half = exponent >> 1;
    return x * power_of_two(half) * power_of_two(exponent - half);
}

INLINE f64 own_log2(f64 x) {
    i64 exponent = (bits_of(x) - 0x3FE6A09E667F3BCDll) >> 52;
    f64 mantissa = float_of(bits_of(x) - exponent * (1ll << 52));
    f64 s = (mantissa - 1.0) / (mantissa + 1.0), z = s * s;
    f64 series = 1.0 / 11 + z * (1.0 / 13 + z * (1.0 / 15 + z * (1.0 / 17 + z * (1.0 / 19))));
    series = 1.0 + z * (1.0 / 3 + z * (1.0 / 5 + z * (1.0 / 7 + z * (1.0 / 9 + z * series))));
    return (f64)exponent + s * series * 2.8853900817779268;
}

INLINE f64 own_exp(f64 x) {
    constexpr f64 ROUNDER = 6755399441055744.0;
    x = lesser(greater(x, -600.0), 300.0);
    f64 shifted = x * (1 / LOG_2) + ROUNDER, r = x - (shifted - ROUNDER) * LOG_2;
    f64 square = r * r, fourth = square * square;
    f64 low = (1.0 / 24 + r * (1.0 / 120)) + square * (1.0 / 720 + r * (1.0 / 5040));
    f64 high = (1.0 / 40320 + r * (1.0 / 362880)) + square * (1.0 / 3628800 + r * (1.0 / 39916800));
    f64 series = 1.0 + ((r + square * (1.0 / 2 + r * (1.0 / 6))) + fourth * (low + fourth * high));
    return series * float_of((i64)(((u64)bits_of(shifted) + 1023) << 52));
}

INLINE f64 size_of(f64 x) { return float_of(bits_of(x) & MOST); }
INLINE i64 sort_key(f64 x) { return bits_of(x) ^ ((bits_of(x) >> 63) & MOST); }

// Unsigned integers that order as the numbers do, so that zeroed memory lies under them all.
INLINE u64 unsigned_key(f64 x) { return (u64)sort_key(x) ^ (1ull << 63); }
INLINE f64 number_of(u64 key) { return float_of(sort_key(float_of((i64)(key ^ (1ull << 63))))); }

// A sum of terms in [-1, 1], each as two 31-bit integers.
struct FixedSum {
    i64 high;
    i64 low;
};

INLINE FixedSum halves(f64 term) {
    i64 fixed = (i64)(term * power_of_two(62));
    return {fixed >> 31, fixed & 0x7FFFFFFF};
}

INLINE f64 snapped(f64 score) { return float_of((bits_of(score) + 0x8000) & ~0xFFFFll); }

// How many of values[0:count], which ascend, lie under `value`.
template <class T, class V> INLINE int count_under(const T* values, int count, V value) {
    int first = 0;
    while (count > 0) {
        int half = count >> 1;
        bool under = values[first + half] < value;
        first += under ? half + 1 : 0;
        count = under ? count - half - 1 : half;
    }
    return first;
}

INLINE bool is_listed(const u16* codes, int size, int code) {
    int at = count_under(codes, size, code);
    return at < size && codes[at] == code;
}

// Blocks are whole warps, and every lane of a warp makes each of the calls below.
INLINE int lane_number() { return threadIdx.x % WARP; }
INLINE int warp_number() { return threadIdx.x / WARP; }
INLINE int warp_count() { return blockDim.x / WARP; }
INLINE int lanes_before(u32 votes) { return __popc(votes & ((1u << lane_number()) - 1)); }

struct Add { template <class T> INLINE T operator()(T a, T b) const { return a + b; } };
struct Min { template <class T> INLINE T operator()(T a, T b) const { return lesser(a, b); } };
struct Max { template <class T> INLINE T operator()(T a, T b) const { return greater(a, b); } };

template <class T, class Join> INLINE T across_warp(T value, Join join) {
    for (int distance = WARP / 2; distance; distance >>= 1) {
        value = join(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

// The sum of the values up to and including this lane's.
INLINE i64 running_sum(i64 value) {
    for (int distance = 1; distance < WARP; distance <<= 1) {
        i64 earlier = __shfl_up_sync(ALL_LANES, value, distance);
        value += lane_number() >= distance ? earlier : 0;
    }
    return value;
}

// The same after `carry`, which then becomes the total.
INLINE i64 carry_on(i64& carry, i64 value) {
    value = carry + running_sum(value);
    carry = __shfl_sync(ALL_LANES, value, WARP - 1);
    return value;
}

// Every thread of the block calls this and gets the result. It takes the first REDUCE_WORDS of shared memory.
template <class T, class Join> INLINE T across_block(T value, Join join) {
    value = across_warp(value, join);
    if (warp_count() == 1) return value;
    T* parts = (T*)shared_words;
    if (lane_number() == 0) parts[warp_number()] = value;
    __syncthreads();
    value = parts[0];
    ROLLED for (int warp = 1; warp < warp_count(); warp++) value = join(value, parts[warp]);
    __syncthreads();
    return value;
}

// In shared memory, a 64-bit atomic is a loop of compare-and-swap; two of 32 bits with a carry are not.
template <bool SHARED> INLINE void add_word(u64* word, u64 value) {
    if (SHARED) {
        u32 low = (u32)value, high = (u32)(value >> 32);
        high += atomicAdd((u32*)word, low) + low < low;
        if (high) atomicAdd((u32*)word + 1, high);
    } else {
        atomicAdd(word, value);
    }
}

// A stale value only costs an atomic that changes nothing.
INLINE void raise_to(u64* most, u64 value) {
    if (value > __ldca(most)) atomicMax(most, value);
}

// Take `size` items of a pool, of which `used` are taken. Returns the first.
INLINE u32 reserve_for_warp(u64* used, int size) {
    return __shfl_sync(ALL_LANES, lane_number() == 0 ? (u32)atomicAdd(used, (u64)size) : 0u, 0);
}
