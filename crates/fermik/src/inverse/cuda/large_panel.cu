// A block eliminates a panel of a large matrix. The stages are described in large.cuh.
//
// Macros: RESIDENT_THREADS threads are to fit a multiprocessor.

// The panel is halved recursively, as that passes over its strips least often: once an aligned group of
// WIDTH strips is eliminated, it updates the next WIDTH.
template <int WIDTH = 1> DEVICE void update_next_group(const Panel& panel, int next, int end) {
    if constexpr (WIDTH < MAX_STRIPS) {
        constexpr int TILES = CHUNK_TILES > WIDTH ? CHUNK_TILES / WIDTH : 1;
        if ((next - panel.begin) & WIDTH)
            panel.update<WIDTH, TILES>(next - WIDTH, next, min(next + WIDTH, end));
        else update_next_group<2 * WIDTH>(panel, next, end);
    }
}

KERNEL __launch_bounds__(PIVOT_THREADS, RESIDENT_THREADS / PIVOT_THREADS)
    eliminate_panel(const __grid_constant__ Stage stage) {
    await_earlier_kernels();
    if (stage.is_idle()) return;
    const Item item = stage.item(blockIdx.x);
    if (!stage.is_due(item)) return;
    const Strips factors = stage.factors(item);
    const Panel panel = {item.work, item.ledger, item.n, stage.begin, factors.from(0, TRIANGLE_TILES),
                         factors};
#pragma unroll 1
    for (int strip = stage.begin; strip < stage.end; strip++) {
        panel.eliminate(strip);
        update_next_group(panel, strip + 1, stage.end);
    }
    if (stage.end == strips_for(item.n)) item.summarize<PivotTeam>();
}
