// Orbitals at a batch of positions: one block a position, one thread a pair of columns.
// Least bytes a position: 64 rows of the table, and the output. Macros: SET_NUMBER, OUTPUT.

constexpr Derivatives SET = Derivatives(SET_NUMBER);
constexpr int OUTPUT_ROWS = SET == HESSIAN ? 13 : SET == THIRD ? 40 : distinct(SET);

struct Arguments {
    Orbitals orbitals;
    i64 count;
    const double* positions;
    i64 position_stride, axis_stride;
    OUTPUT* out;
    i64 out_stride, row_stride;
};

// The distinct derivative that a row holds. Row 3p + 1 + a is row p, differentiated along axis a.
DEVICE constexpr int source_of(int row) {
    if (SET == LAPLACIAN) return row;
    int x = 0, y = 0, z = 0;
    for (int order = 0; order < 3; order++) {
        if (row == 0) continue;
        const int axis = (row - 1) % 3;
        x += axis == 0, y += axis == 1, z += axis == 2;
        row = (row - 1) / 3;
    }
    return partial(x, y, z);
}

KERNEL __launch_bounds__(THREADS) evaluate(const Arguments job) {
    const double* from = job.positions + blockIdx.x * job.position_stride;
    const double r[3] = {from[0], from[job.axis_stride], from[2 * job.axis_stride]};
    OUTPUT* out = job.out + blockIdx.x * job.out_stride;
    for_each_output<SET>(job.orbitals, locate(job.orbitals.table, r), [&](int output, const auto& derivatives) {
#pragma unroll
        for (int row = 0; row < OUTPUT_ROWS; row++) out[row * job.row_stride + output] = derivatives[source_of(row)];
    });
}
