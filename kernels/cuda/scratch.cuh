// The working memory of a block that evaluates nodes, and what it knows of the node at hand.

// Sizes in words, from scratch.py. A block's part comes first, then one for each warp.
struct ScratchLayout {
    u64* memory;  // for all blocks, where a block's would not fit in shared memory
    i64 block_words;
    i64 warp_words;
    i64 cell_words;
    i64 key_words;
    i64 bin_words;
    const f64* entropy_terms;
    u64* by_entry;  // [entries * the rule's entry_words]
};

// Between nodes, `class_sums` and `cells` are all 0.
struct Scratch {
    u64* class_sums;     // [2 * slots]
    i64* class_weights;  // [slots]: the weight of each of `present`
    i64* present;        // [slots]: the node's classes, or slot 0
    f64* rule_scratch;   // [the rule's node_words], for its own use
    u64* cells;          // from here on each warp has its own: one column's histogram
    i64* left_weights;   // [slots]: each class's weight before the bins being scored; lane 0's alone
    i64* keys;           // the sort keys of a column's categories, padded to a power of two
    u16* occupied;       // [bins]: the column's occupied bins, ascending
    u16* chosen;         // [bins]: the categories that the warp's best split lists
    u64* by_bin;         // [bins * the rule's bin_words], for its own use
    const f64* entropy_terms;
    u64* by_entry;
};

// What all the cuts of a node share. Two classes count as targets of 0 and 1.
struct NodeStats {
    Totals totals;
    int present;
    i64 min_weight;
    Bounds bounds;
};

template <bool SHARED> INLINE Scratch make_scratch(const ScratchLayout& layout, int slots) {
    i64 words = layout.block_words + warp_count() * layout.warp_words;
    u64* block = SHARED ? shared_words + REDUCE_WORDS : layout.memory + blockIdx.x * words;
    ROLLED for (i64 word = threadIdx.x; word < words; word += blockDim.x) block[word] = 0;
    __syncthreads();
    u64* cells = block + layout.block_words + warp_number() * layout.warp_words;
    u64* bins = cells + layout.cell_words + slots + layout.key_words;
    return {block,
            (i64*)block + 2 * slots,
            (i64*)block + 3 * slots,
            (f64*)(block + 4 * slots),
            cells,
            (i64*)cells + layout.cell_words,
            (i64*)cells + layout.cell_words + slots,
            (u16*)bins,
            (u16*)(bins + layout.bin_words),
            bins + 2 * layout.bin_words,
            layout.entropy_terms,
            layout.by_entry};
}

// The node's totals and classes: from `bins` bins of a pooled histogram if it has one, else from its entries.
template <bool SHARED>
INLINE NodeStats tally(const Targets& targets, const Entries& entries, const Scratch& scratch, const OpenNode& node,
                   const Histogram& pooled, int bins) {
    Totals sum = {node.stop - node.start, 0, 0, 0};
    bool one_sum = !CLASSES || targets.slots == 2;
    auto add = [&](int slot, const Totals& part) {
        sum.weight += part.weight, sum.high += part.high, sum.low += CLASSES ? (slot == 1) * part.weight : part.low;
        if (!one_sum && part.weight) add_word<SHARED>(scratch.class_sums + slot, part.weight);
    };
    if (bins) {
        ROLLED for (i64 cell = threadIdx.x; cell < (i64)targets.slots * bins; cell += blockDim.x) {
            add((int)(cell / bins), read_cell(pooled, (int)(cell / bins), (int)(cell % bins)));
        }
    } else {
        EACH_ENTRY(i, node) {
            u64 statistic = entries.statistics[i];
            add(CLASSES ? target_of(statistic) : 0, totals_of(CLASSES ? weight_of(statistic) : statistic));
        }
    }
    sum.weight = across_block(sum.weight, Add());
    if (one_sum) sum.low = across_block(sum.low, Add());
    if (!CLASSES) {
        if (REAL_WEIGHTS) sum.high = across_block(sum.high, Add());
        return {sum, 1, 0};
    }

    __syncthreads();
    int present = 0;
    ROLLED for (int slot = lane_number(); warp_number() == 0 && slot - lane_number() < targets.slots; slot += WARP) {
        i64 weight = 0;
        if (slot < targets.slots) {
            weight = !one_sum ? (i64)scratch.class_sums[slot] : slot ? sum.low : sum.weight - sum.low;
            scratch.class_sums[slot] = 0;
        }
        u32 votes = __ballot_sync(ALL_LANES, weight > 0);
        int p = present + lanes_before(votes);
        if (weight) scratch.present[p] = slot, scratch.class_weights[p] = weight;
        present += __popc(votes);
    }
    __syncthreads();
    present = across_block(present, Max());
    sum.low = scratch.class_weights[present - 1];
    return {sum, present, 0};
}
