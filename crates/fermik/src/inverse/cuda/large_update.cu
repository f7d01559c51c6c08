// Applies an eliminated panel to the strips of a large matrix. The stages are described in large.cuh.
//
// Macros: the panel has PANEL_STRIPS strips, and a block has UPDATE_THREADS threads.

constexpr int UPDATE_WARPS = UPDATE_THREADS / WARP, CHUNK_UNITS = CHUNK_TILES * TILE_UNITS;

// Some THREADS, of which this is number `rank`, start to copy an array to shared memory.
template <int THREADS, class T, int COUNT> DEVICE void fetch(T (&to)[COUNT], const T* from, int rank) {
    using Piece = Pack<u32, 4>;
    constexpr int PIECES = sizeof(to) / sizeof(Piece);
#pragma unroll
    for (int first = 0; first < PIECES; first += THREADS) {
        if (PIECES % THREADS != 0 && first + rank >= PIECES) break;
        Piece* target = reinterpret_cast<Piece*>(to) + rank + first;
        const Piece* source = reinterpret_cast<const Piece*>(from) + rank + first;
#if __CUDA_ARCH__ >= 800
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(u32(__cvta_generic_to_shared(target))),
                     "l"(source)
                     : "memory");
#else
        *target = *source;
#endif
    }
}

// Waits until the block's fetches have arrived.
DEVICE void finish_fetches() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

// A chunk of rows in shared memory. A block has two, and fetches one while it uses the other.
struct alignas(16) Chunk {
    Unit factor_units[PANEL_STRIPS][CHUNK_UNITS];
    Unit strip_units[UPDATE_WARPS][CHUNK_UNITS];
    int steps[WARP];

    DEVICE Strips factors() { return {factor_units[0], CHUNK_UNITS}; }

    DEVICE void fetch_factors(Strips from, int tile) {
#pragma unroll
        for (int strip = 0; strip < PANEL_STRIPS; strip++)
            fetch<UPDATE_THREADS>(factor_units[strip], from.from(strip, tile).units, threadIdx.x);
    }
};

using Update = StripUpdate<PANEL_STRIPS>;

// This warp's strip, in a block that takes such a `group` of them.
DEVICE int strip_of(const Stage& stage, int group) {
    return (stage.batch.inverts() ? 0 : stage.end) + group * UPDATE_WARPS + uniform_warp();
}

// Where this lane's share of a block of a strip's pivot rows is kept.
DEVICE Tile& kept_rows(const Stage& stage, const Item& item, int strip, int block) {
    return stage.kept[((i64(item.index) * strips_for(item.n) + strip) * Update::BLOCKS + block) * WARP + lane_index()];
}

// Blocks that share a strip all need its pivot rows, which one of them overwrites.
KERNEL __launch_bounds__(UPDATE_THREADS) keep_pivot_rows(const __grid_constant__ Stage stage) {
    await_earlier_kernels();
    stage.each_task([&](const Item& item, int group) {
        const int strip = strip_of(stage, group);
        if (strip >= strips_for(item.n)) return;
        Update update(item.work, item.ledger, item.n, strip, stage.begin);
        update.load_pivot_rows();
#pragma unroll
        for (int block = 0; block < Update::BLOCKS; block++) kept_rows(stage, item, strip, block) = update.u[block];
    });
}

// A warp takes a strip, and keeps its part of U in registers while the rows of a slice pass by.
KERNEL __launch_bounds__(UPDATE_THREADS) update_strips(const __grid_constant__ Stage stage) {
    await_earlier_kernels();
    extern __shared__ Chunk chunks[];
    stage.each_task([&](const Item& item, int part) {
        const int warp = uniform_warp(), strip = strip_of(stage, part / stage.slices), slice = part % stage.slices;
        const int chunk_count = padded_tiles_for(item.n) / CHUNK_TILES;
        const int first_tile = chunk_count * slice / stage.slices * CHUNK_TILES,
                  end_tile = chunk_count * (slice + 1) / stage.slices * CHUNK_TILES;
        const bool has_strip = strip < strips_for(item.n);
        const Strips factors = stage.factors(item);
        Update update(item.work, item.ledger, item.n, strip, stage.begin);
        // The last chunk may reach into other scratch memory. What it finds there is not used.
        const auto fetch_rows = [&](Chunk& chunk, int tile) {
            chunk.fetch_factors(factors, TRIANGLE_TILES + tile);
            fetch<UPDATE_THREADS>(chunk.steps, item.ledger.step_of_row + tile * TILE, threadIdx.x);
            if (has_strip && update.own_step < 0)
                fetch<WARP>(chunk.strip_units[warp], update.strip.from(0, tile).units, lane_index());
        };
        int turn = 0;
        chunks[turn].fetch_factors(factors, 0);
        if (has_strip && stage.slices == 1) {
            update.load_pivot_rows();
        } else if (has_strip) {
#pragma unroll
            for (int block = 0; block < Update::BLOCKS; block++) update.u[block] = kept_rows(stage, item, strip, block);
        }
#pragma unroll
        for (int first = 0; first < Update::BLOCKS; first += CHUNK_TILES, turn ^= 1) {
            finish_fetches();
            if (first + CHUNK_TILES < Update::BLOCKS)
                chunks[turn ^ 1].fetch_factors(factors, first + CHUNK_TILES);
            else fetch_rows(chunks[turn ^ 1], first_tile);
            if (!has_strip) continue;
#pragma unroll
            for (int block = first; block < first + CHUNK_TILES; block++)
                if (block < Update::BLOCKS)
                    update.solve(block, chunks[turn].factors().from(0, block - first));
        }
#pragma unroll 1
        for (int tile = first_tile; tile < end_tile; tile += CHUNK_TILES, turn ^= 1) {
            finish_fetches();
            if (tile + CHUNK_TILES < end_tile) fetch_rows(chunks[turn ^ 1], tile + CHUNK_TILES);
            Chunk& chunk = chunks[turn];
            if (has_strip)
                update.update<CHUNK_TILES>(tile, {chunk.strip_units[warp], 0}, chunk.steps[lane_index()],
                                           chunk.factors());
        }
        if (stage.end == strips_for(item.n)) item.note_largest(update.largest);
        __syncthreads();
    });
}
