// The walkers' memory, as in state.rs. Macros: ELECTRONS, WIDTH, IS_COMPLEX_WALKER, STORED.

template <bool COMPLEX, class R> struct NumberOf {
    using Type = R;
};
template <class R> struct NumberOf<true, R> {
    using Type = Complex<R>;
};
using Wide = NumberOf<IS_COMPLEX_WALKER, double>::Type;    // an entry of the inverse
using Narrow = NumberOf<IS_COMPLEX_WALKER, STORED>::Type;  // an orbital's value

constexpr int PARTS = 1 + IS_COMPLEX_WALKER;
constexpr int ROW = WIDTH / PARTS;  // numbers in a padded row
constexpr int VGL = 5, LAPLACIAN_OF_VGL = 4;

struct Record {
    double sign[2], logabsdet, kinetic_energy, residual;
    u64 accepted;
};

struct State {
    Wide (*inverse)[ELECTRONS][ROW];
    Narrow (*rows)[ELECTRONS][VGL][ROW];
    double (*positions)[ELECTRONS][3];
    u64 (*moved_at)[ELECTRONS];
    Record* records;
};

// The sum over aligned groups of LANES lanes, in each of them. The whole warp must call it.
template <int LANES> DEVICE double group_sum(double value) {
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}
template <int LANES> DEVICE Complex<double> group_sum(Complex<double> z) {
    return {group_sum<LANES>(z.re), group_sum<LANES>(z.im)};
}

// Replaces each value by its sum over the block. Another barrier must come before `room` is reused.
template <int PARTIALS, class T, int N> DEVICE void block_sum(T (&values)[N], T (&room)[PARTIALS][N]) {
#pragma unroll
    for (int i = 0; i < N; i++) {
        values[i] = group_sum<WARP>(values[i]);
        if (lane_index() == 0) room[warp_index()][i] = values[i];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < N; i++) {
        values[i] = room[0][i];
#pragma unroll
        for (int warp = 1; warp < PARTIALS; warp++) values[i] = values[i] + room[warp][i];
    }
}
