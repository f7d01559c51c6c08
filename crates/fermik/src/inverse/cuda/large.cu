// The stages of large.cuh before and after the elimination.
//
// Macros: a block has BAND_THREADS threads.

constexpr int BAND_WARPS = BAND_THREADS / WARP;
// These stages wait for memory, so they need company more than registers.
constexpr int MIN_BLOCKS = 4;

// Starts the careful pass.
KERNEL __launch_bounds__(BAND_THREADS, MIN_BLOCKS) find_scalings(const __grid_constant__ Stage stage) {
    await_earlier_kernels();
    if (stage.is_idle()) return;
    for (int index = blockIdx.x; index < stage.batch.count; index += gridDim.x) {
        const Item item = stage.item(index);
        const bool is_doubtful = stage.batch.status[index] == DOUBTFUL;
        if (threadIdx.x == 0) item.summary->is_doubtful = is_doubtful;
        if (is_doubtful) item.find_scaling<Team<BAND_THREADS>>();
    }
}

KERNEL __launch_bounds__(BAND_THREADS, MIN_BLOCKS) load_matrices(const __grid_constant__ Stage stage) {
    await_earlier_kernels();
    if (!stage.batch.careful && blockIdx.x == 0 && threadIdx.x == 0) *stage.any_doubtful = false;
    stage.each_task([&](const Item& item, int part) {
        for (int band = part * BAND_WARPS + uniform_warp(); band < item.bands;
             band += stage.parts * BAND_WARPS)
            item.load(band);
    });
}

KERNEL __launch_bounds__(BAND_THREADS, MIN_BLOCKS) check_inverses(const __grid_constant__ Stage stage) {
    await_earlier_kernels();
    stage.each_task([&](const Item& item, int part) {
        if (!item.needs_check()) return;
        for (int band = part * BAND_WARPS + uniform_warp(); band < item.bands;
             band += stage.parts * BAND_WARPS)
            item.check(band);
    });
}

KERNEL __launch_bounds__(BAND_THREADS, MIN_BLOCKS) store_inverses(const __grid_constant__ Stage stage) {
    await_earlier_kernels();
    stage.each_task([&](const Item& item, int part) {
        const bool reports = part == 0 && threadIdx.x == 0;
        const int status = item.judge(reports);
        if (reports && status == DOUBTFUL) *stage.any_doubtful = true;
        if (!item.writes_output(status)) return;
        // The whole block takes one band, which then stays in the cache while it is permuted.
        for (int band = part; band < item.bands; band += stage.parts)
            item.store(band, status, threadIdx.x, BAND_THREADS);
    });
}
