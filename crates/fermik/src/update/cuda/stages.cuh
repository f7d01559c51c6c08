// An update of any size, in scratch memory, with a kernel for each stage:
//
//     gather    W and D                        prepare.cu
//     overlap   B = D W, and |D| |W|
//               B⁻¹, by the inverse's kernels
//     weigh     the parts of κ, for a large B
//     judge     κ, and the status
//     new_rows  T = B⁻¹ D, refined             products.cu
//     factors   C = -A W
//     rehearse  whether A + C T is finite     commit.cu
//     commit    A += C T

constexpr int WARPS = 8, THREADS = WARPS * WARP;

// Lets the next stage's blocks take their places, and waits for the previous stage.
DEVICE void start_short_stage() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
    await_earlier_kernels();
}

// What the stages find out about an item.
struct Notes {
    int status;
    // The magnitudes of the largest entries of C and T.
    u32 largest_factor, largest_new;
    int overflows;
};

// `Stage` in stages.rs. Each array has a part for each item.
struct Stage {
    Job job;
    Wide *panels, *small, *small_inverse, *small_sign;
    double *bound, *small_log;
    int *small_status, *lists;
    Notes* notes;
    // The tasks of an item. `split` warps share each of them, or `split` blocks all of them.
    int tasks, split;

    DEVICE int groups() const { return tiles_for(job.slots); }
    DEVICE int tiles() const { return tiles_for(job.n); }

    DEVICE Tiled panel(i64 item, int which, int row_tiles, int column_tiles) const {
        constexpr int PANELS = 5, OVERSHOOT = 8;
        const i64 size = row_tiles * column_tiles;
        return {panels + (item * (PANELS * size + OVERSHOOT) + which * size) * TILE_ENTRIES, row_tiles, 1, row_tiles};
    }
    DEVICE Tiled vectors(i64 item) const { return panel(item, 0, groups(), tiles()); }
    DEVICE Tiled rows(i64 item) const { return panel(item, 1, groups(), tiles()); }
    // Tᵀ
    DEVICE Tiled new_rows(i64 item) const { return panel(item, 2, tiles(), groups()); }
    DEVICE Tiled residual(i64 item) const { return panel(item, 4, tiles(), groups()); }
    DEVICE Tiled factors(i64 item) const { return panel(item, 3, tiles(), groups()); }

    // The offset of an entry of `small`, its inverse or its bound.
    DEVICE i64 entry(i64 item, int row, int column) const { return (item * job.slots + row) * job.slots + column; }

    DEVICE Slots slots(i64 item) const {
        int* const places = lists + item * (job.slots + job.n);
        return {places, places + job.slots, job.slots, job.n};
    }
    DEVICE Determinant determinant(i64 item) const {
        return job.slots ? Determinant::from_log(small_sign[item], small_log[item]) : Determinant::one();
    }
};

// A warp's share of the work of a stage.
struct Task {
    i64 item;
    int index, part;
    // Warps past the last task repeat it, to keep the barriers whole, and must write nothing.
    bool exists;

    DEVICE bool leads() const { return exists && part == 0; }

    static DEVICE Task of_warp(const Stage& stage) {
        const i64 wanted = warp_in_grid() / stage.split, task = min(wanted, stage.job.count * stage.tasks - 1);
        const int part = own_warp() % stage.split;
        return {task / stage.tasks, int(task % stage.tasks), part, task == wanted};
    }
    // The first tile of the sum that a part takes.
    static DEVICE int start(const Stage& stage, int part, int tiles) { return tiles * part / stage.split; }
};

// Sums a stack over the warps that share a task, into the first of them.
template <class T> DEVICE void sum_parts(StackOf<T>& stack, int split) {
    __shared__ Pack<T, 2> partial[WARPS][2][WARP];
    if (split == 1) return;
    unrolled<2>([&](int half) { partial[warp_index()][half][lane_index()] = stack[half]; });
    __syncthreads();
    for (int part = 1; part < split && warp_index() % split == 0; part++)
        unrolled<2>([&](int half) { stack[half] = stack[half] + partial[warp_index() + part][half][lane_index()]; });
    __syncthreads();
}
