// Passes over whole walkers, one block each. Macros: THREADS.

constexpr int WARPS = THREADS / WARP;

struct Arguments {
    State state;
    double tolerance;  // walkers whose residual is within it are passed over
};

// As in state.rs.
DEVICE double probe_entry(int electron) {
    constexpr u32 GOLDEN_RATIO = 0x9E3779B9;
    const double centred = int((electron + 1) * GOLDEN_RATIO) * 0x1p-31;
    return centred + copysign(0.5, centred);
}

// The kinetic energy -Re sum_e X[e].lap[e] / 2, and the largest entry of A X^T s - s.
// Bytes: X, the Laplacians and A, once each.
KERNEL __launch_bounds__(THREADS) measure(const Arguments job) {
    extern __shared__ Wide combined[];
    __shared__ double room[WARPS][1], residuals[WARPS];
    const i64 walker = blockIdx.x;
    if (job.state.records[walker].residual <= job.tolerance) return;
    const auto inverse = job.state.inverse[walker];
    const auto rows = job.state.rows[walker];

    double laplacian[1] = {};
    for (int column = threadIdx.x; column < ROW; column += THREADS) {
        Wide sum = {};
#pragma unroll 8
        for (int electron = 0; electron < ELECTRONS; electron++) {
            const Wide x = inverse[electron][column];
            laplacian[0] += real_part(x * cast<Wide>(rows[electron][LAPLACIAN_OF_VGL][column]));
            sum = sum + x * probe_entry(electron);
        }
        combined[column] = sum;
    }
    block_sum(laplacian, room);

    double residual = 0;
    for (int electron = warp_index(); electron < ELECTRONS; electron += WARPS) {
        Wide sum = {};
#pragma unroll 12
        for (int column = lane_index(); column < ROW; column += WARP)
            sum = multiply_add(combined[column], cast<Wide>(rows[electron][0][column]), sum);
        sum = group_sum<WARP>(sum);
        const double error = fabs(real_part(sum) - probe_entry(electron)) + fabs(imaginary_part(sum));
        if (error > residual || isnan(error)) residual = error;
    }
    if (lane_index() == 0) residuals[warp_index()] = residual;
    __syncthreads();
    if (threadIdx.x != 0) return;
    for (const double other : residuals)
        if (other > residual || isnan(other)) residual = other;
    job.state.records[walker].kinetic_energy = -0.5 * laplacian[0];
    job.state.records[walker].residual = residual;
}

// X = A
KERNEL __launch_bounds__(THREADS) load_matrix(const Arguments job) {
    const i64 walker = blockIdx.x;
    if (job.state.records[walker].residual <= job.tolerance) return;
    for (int electron = warp_index(); electron < ELECTRONS; electron += WARPS)
        for (int column = lane_index(); column < ROW; column += WARP)
            job.state.inverse[walker][electron][column] = cast<Wide>(job.state.rows[walker][electron][0][column]);
}
