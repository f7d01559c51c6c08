// The step-by-step operations of steps.rs, on the inverse rows in global memory.

constexpr double NODE = 1e-7;  // as in state.rs
constexpr int MAX_LISTED = 256;

struct CommitArguments {
    State state;
    const unsigned char* mask;
    unsigned char* made;
    u64 clock;
    i64 electron, window_start, window_end;
};

template <class T> DEVICE double size_of(T z) { return fabs(double(real_part(z))) + fabs(double(imaginary_part(z))); }

// Makes the trial move unless it is onto a node: one block a walker.
// Least bytes: the window's rows and the trial's, read and written.
KERNEL __launch_bounds__(THREADS) commit(const CommitArguments job) {
    __shared__ Wide room[WARPS][2];
    const i64 walker = blockIdx.x;
    if (job.mask && !job.mask[walker]) {
        if (threadIdx.x == 0) job.made[walker] = false;
        return;
    }
    const auto window = job.state.inverse[walker] + job.window_start;
    const int count = job.window_end - job.window_start, own = job.electron - job.window_start;
    prefetch(window, count * sizeof(Wide[ROW]), threadIdx.x, THREADS);
    const auto trial = job.state.trial_rows[walker];
    Wide sums[2] = {};  // the ratio, and the size of its terms
#pragma unroll 4
    for (int column = threadIdx.x; column < ROW; column += THREADS) {
        const Wide x = window[own][column], u = cast<Wide>(trial[0][column]);
        sums[0] = multiply_add(x, u, sums[0]);
        sums[1] = sums[1] + from_parts<Wide>(size_of(x) * size_of(u));
    }
    block_sum(sums, room);
    const bool is_regular = size_of(sums[0]) > NODE * real_part(sums[1]);
    if (threadIdx.x == 0) job.made[walker] = is_regular;
    if (!is_regular) return;

    copy_rows(job.state.rows[walker][job.electron], trial, VGL);
    update_window(window, count, own, trial[0], sums[0]);
    if (threadIdx.x != 0) return;
    for (int axis = 0; axis < 3; axis++) job.state.positions[walker][job.electron][axis] = job.state.trial_positions[walker][axis];
    job.state.moved_at[walker][job.electron] = job.clock;
    record_moves(job.state.records[walker], sums[0], 1);
}

struct ProductArguments {
    State state;
    Wide* out;
    i64 out_stride, walkers;
    int count, is_gradient;
    int electrons[MAX_LISTED];
};

// Products of the listed inverse rows with the gradients or the spare row: one warp a product.
KERNEL __launch_bounds__(THREADS) products(const ProductArguments job) {
    const i64 product = i64(blockIdx.x) * WARPS + warp_index(), walker = product / job.count;
    if (walker >= job.walkers) return;
    const int index = product % job.count, electron = job.electrons[index];
    const Wide* x = job.state.inverse[walker][electron];
    const Narrow* u = job.is_gradient ? job.state.rows[walker][electron][1 + index] : job.state.spare_rows[walker];
    Wide sum = {};
#pragma unroll 12
    for (int column = lane_index(); column < ROW; column += WARP) sum = multiply_add(x[column], cast<Wide>(u[column]), sum);
    sum = group_sum<WARP>(sum);
    if (lane_index() == 0) job.out[walker * job.out_stride + index] = sum;
}
