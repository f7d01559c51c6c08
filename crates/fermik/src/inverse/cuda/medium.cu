// A block inverts a matrix in its shared memory, strip by strip. This is also the careful pass for
// the matrices of small.cu.
//
// Flops: 2 n^3 for a real matrix, or n^3 for its determinant; four times that for a complex one.
// Bytes: one read and one write of the matrix.
//
// Macros: the block has at most MAX_THREADS threads.

DEVICE void invert(const Item& item, Strips multipliers, Strips triangle) {
    const Batch& batch = item.batch;
    const int n = item.n, strips = strips_for(n);
    if (batch.careful) {
        if (is_in_pivot_team()) item.find_scaling<PivotTeam>();
        __syncthreads();
    }
    for (int band = uniform_warp(); band < item.bands; band += warp_count()) item.load(band);
    __syncthreads();

    u32 largest = 0;
    for (int strip = 0; strip < strips; strip++) {
        const Panel panel = {item.work, item.ledger, n, strip, multipliers, triangle};
        panel.eliminate(strip);
        largest = panel.update<1, CHUNK_TILES>(strip, batch.inverts() ? 0 : strip + 1, strips);
    }
    if (is_in_pivot_team()) item.summarize<PivotTeam>();
    __syncthreads();
    item.note_largest(largest);
    __syncthreads();

    if (item.needs_check()) {
        for (int band = uniform_warp(); band < item.bands; band += warp_count()) item.check(band);
        __syncthreads();
    }
    const int status = item.judge(threadIdx.x == blockDim.x - 1);
    if (item.writes_output(status))
        for (int band = uniform_warp(); band < item.bands; band += warp_count()) item.store(band, status, lane_index(), WARP);
}

// A block has up to 32 items, so that a careful pass with nothing to do needs few blocks.
KERNEL __launch_bounds__(MAX_THREADS) invert_medium(const __grid_constant__ Batch batch) {
    extern __shared__ Unit matrix_units[];
    __shared__ Unit triangle_units[STRIP * TILE];
    const int strip_units = padded_tiles_for(batch.n) * TILE_UNITS;
    const Strips multipliers = {matrix_units + strips_for(batch.n) * strip_units, 0};
    Unit* notes = multipliers.units + strip_units;

    const i64 candidate = blockIdx.x + i64(lane_index()) * gridDim.x;
    const bool is_due = candidate < batch.count && (!batch.careful || batch.status[candidate] == DOUBTFUL);
    for (u32 due = __ballot_sync(ALL_LANES, is_due); due; due &= due - 1) {
        const int index = blockIdx.x + (__ffs(due) - 1) * gridDim.x;
        __syncthreads();
        invert(Item(batch, index, matrix_units, reinterpret_cast<char*>(notes)), multipliers, {triangle_units, 0});
    }
}
