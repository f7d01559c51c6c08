// Products of orbitals with inverse rows: one block a position, one thread a pair of columns.
// Least bytes a position: 64 rows of the table, and the inverse row.
// Macros: SET_NUMBER, ENTRY, IS_COMPLEX_ROW, OUTPUT.

constexpr Derivatives SET = Derivatives(SET_NUMBER);
using Entry = NumberOf<IS_COMPLEX_ROW, ENTRY>::Type;
using Sum = WideOf<Entry>;

// As in ratios.rs.
struct Arguments {
    Orbitals orbitals;
    i64 count;
    const double (*positions)[3];
    i64 points;
    const u32* owners;
    const unsigned char* mask;
    const ENTRY* rows;
    i64 row_stride;
    Entry* ratio;
    Entry (*gradient)[3];
    Entry* laplacian;
    OUTPUT* vgl;
    i64 vgl_stride, vgl_row_stride;
};

KERNEL __launch_bounds__(THREADS) ratios(const Arguments job) {
    __shared__ Sum room[THREADS / WARP][distinct(SET)];
    const i64 item = blockIdx.x, walker = job.owners ? job.owners[item] : blockIdx.x / u32(job.points);
    if (job.mask && !job.mask[walker]) {
        if (job.ratio && threadIdx.x == 0) job.ratio[item] = {};
        return;
    }
    const auto x = reinterpret_cast<const Entry*>(job.rows + walker * job.row_stride);
    Sum sums[distinct(SET)] = {};
    add_products<SET>(job.orbitals, locate(job.orbitals.table, job.positions[item]), x, sums, [&](int output, const auto& rows) {
        if (SET == VALUE || !job.vgl) return;
#pragma unroll
        for (int row = 0; row < distinct(SET); row++) job.vgl[item * job.vgl_stride + row * job.vgl_row_stride + output] = rows[row];
    });
    block_sum(sums, room);
    if (threadIdx.x != 0) return;
    if (job.ratio) job.ratio[item] = cast<Entry>(sums[0]);
    if constexpr (SET == LAPLACIAN) {
        const Sum scale = reciprocal(sums[0]);
        for (int axis = 0; axis < 3; axis++)
            if (job.gradient) job.gradient[item][axis] = cast<Entry>(sums[1 + axis] * scale);
        if (job.laplacian) job.laplacian[item] = cast<Entry>(sums[distinct(SET) - 1] * scale);
    }
}
