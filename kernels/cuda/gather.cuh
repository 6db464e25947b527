// Adding up many rows' terms in a few sums, without all the card's atomics meeting at those.

#define EACH_ROW(row, start, stop) ROLLED for (i64 row = (start) + threadIdx.x; row < (stop); row += blockDim.x)

// Sums in device memory, of which a block gathers those from `first` to `stop` in its shared memory.
struct Gathered {
    u64* sums;
    i64 first;
    i64 stop;
};

INLINE Gathered start_gathering(u64* sums, i64 first, i64 stop) {
    EACH_ROW(word, 0, stop - first) shared_words[word] = 0;
    __syncthreads();
    return {sums, first, stop};
}

INLINE void gather(const Gathered& into, i64 word, i64 value) {
    if (word >= into.first) add_word<true>(shared_words + (word - into.first), (u64)value);
    else add_word<false>(into.sums + word, (u64)value);
}

INLINE void finish_gathering(const Gathered& from) {
    __syncthreads();
    EACH_ROW(word, 0, from.stop - from.first) {
        if (shared_words[word]) atomicAdd(from.sums + from.first + word, shared_words[word]);
    }
}
