// The stages that decide an update; see stages.cuh. Macros: GATHERED columns make a task of `gather`,
// and `weigh` runs for more than MOST_UNWEIGHED slots.

// A warp fills some columns of one slot of W and D. With more changes than columns, slot j is for
// column j. Repeats are summed in the order of the list.
KERNEL __launch_bounds__(THREADS) gather(const Stage stage) {
    start_short_stage();
    constexpr int ROUNDS = GATHERED / WARP;
    const Job& job = stage.job;
    const Task task = Task::of_warp(stage);
    if (!task.leads()) return;
    const int slot = task.index % (stage.groups() * TILE), start = task.index / (stage.groups() * TILE) * GATHERED;
    const bool by_column = job.k > job.n;
    const int place = slot >= job.slots ? VACANT : by_column ? slot : job.place(task.item, slot);
    const auto add_row = [&](Wide(&sums)[ROUNDS], Strided matrix, i64 row) {
        unrolled<ROUNDS>([&](int round) {
            const int column = callers_column(start + round * WARP + lane_index());
            sums[round] = sums[round] + cast<Wide>(column < job.n ? matrix[task.item](row, column) : Stored{});
        });
    };
    Wide vector[ROUNDS] = {}, row[ROUNDS] = {};
    if (place != VACANT) add_row(row, job.inverse, place);
    i64 first = VACANT;
    for (i64 batch = 0; place != VACANT && batch < job.k; batch += WARP) {
        const i64 own = batch + lane_index();
        for (u32 same = __ballot_sync(ALL_LANES, own < job.k && job.place(task.item, own) == place); same;
             same &= same - 1) {
            const i64 change = batch + __ffs(same) - 1;
            if (first == VACANT) first = change;
            add_row(vector, job.vectors, job.vector_row(change));
        }
    }
    const bool filled = by_column ? first != VACANT : first == slot;
    unrolled<ROUNDS>([&](int round) {
        const int column = start + round * WARP + lane_index();
        if (column >= stage.tiles() * TILE) return;
        stage.vectors(task.item)(slot, column) = filled ? vector[round] : Wide{};
        stage.rows(task.item)(slot, column) = filled ? row[round] : Wide{};
    });
    if (lane_index() == 0 && start == 0 && slot < job.slots)
        stage.slots(task.item).assign(slot, filled ? place : VACANT);
    if (lane_index() == 0 && task.index == 0) stage.notes[task.item] = {};
}

// A task is a stack of B.
KERNEL __launch_bounds__(THREADS, 1) overlap(const Stage stage) {
    await_earlier_kernels();
    const Task task = Task::of_warp(stage);
    const int stack = task.index / stage.groups(), group = task.index % stage.groups();
    const int begin = Task::start(stage, task.part, stage.tiles()),
              end = Task::start(stage, task.part + 1, stage.tiles());
    Overlap sums = {};
    sums.add(stage.rows(task.item), stage.vectors(task.item), stack, group, begin, end);
    sum_parts<Wide>(sums.product, stage.split);
    sum_parts<double>(sums.bound, stage.split);
    if (!task.leads()) return;
    sums.each_entry(stage.job, stage.slots(task.item), stack, group,
                    [&](int row, int column, Wide entry, double bound) {
                        stage.small[stage.entry(task.item, row, column)] = entry;
                        stage.bound[stage.entry(task.item, row, column)] = bound;
                    });
}

// This lane's terms of κ = Σ |B⁻¹[column][row]| bound[row][column], for every `step`-th row from `first` on.
DEVICE double kappa_terms(const Stage& stage, i64 item, int first, int step, bool& finite) {
    double sum = 0;
    for (int column = lane_index(); column < stage.job.slots; column += WARP)
#pragma unroll 4
        for (int row = first; row < stage.job.slots; row += step) {
            const double bound = stage.bound[stage.entry(item, row, column)];
            finite &= is_finite(bound);
            sum += rough_abs(stage.small_inverse[stage.entry(item, column, row)]) * bound;
        }
    return sum;
}

// For many slots. A task replaces the first entry of a row of the bound by the row's part of κ, or by -1 if the
// row is not finite.
KERNEL __launch_bounds__(THREADS) weigh(const Stage stage) {
    start_short_stage();
    const Task task = Task::of_warp(stage);
    if (!task.exists) return;
    bool finite = true;
    const double sum = group_sum<WARP>(kappa_terms(stage, task.item, task.index, stage.job.slots, finite));
    finite = __all_sync(ALL_LANES, finite);
    if (lane_index() == 0) stage.bound[stage.entry(task.item, task.index, 0)] = finite ? sum : -1;
}

// A block an item. It also reports, if no stage follows.
KERNEL __launch_bounds__(THREADS) judge(const Stage stage) {
    start_short_stage();
    __shared__ double room[WARPS][1];
    const Job& job = stage.job;
    const i64 item = blockIdx.x;
    const int k = job.slots;
    bool bad_index = !job.adds && job.k > k, finite = true;
    double kappa[1] = {};
    for (i64 change = threadIdx.x; change < job.k; change += THREADS) bad_index |= job.place(item, change) == VACANT;
    for (int slot = threadIdx.x; slot < k; slot += THREADS)
        if (stage.slots(item).places[slot] == VACANT) bad_index |= !job.adds, kappa[0] -= 1;
    if (k <= MOST_UNWEIGHED) kappa[0] += kappa_terms(stage, item, warp_index(), WARPS, finite);
    for (int row = threadIdx.x; k > MOST_UNWEIGHED && row < k; row += THREADS) {
        const double part = stage.bound[stage.entry(item, row, 0)];
        finite &= part != -1, kappa[0] += part;
    }
    block_sum(kappa, room);
    bad_index = __syncthreads_or(bad_index), finite = __syncthreads_and(finite);
    if (threadIdx.x != 0) return;
    int status = bad_index ? BAD_INDEX : !finite ? NOT_FINITE : k ? stage.small_status[item] : GOOD;
    if (status == GOOD) status = job.judge(kappa[0], stage.determinant(item));
    stage.notes[item].status = status;
    if (!job.apply || k == 0) job.report(item, status, stage.determinant(item));
}
