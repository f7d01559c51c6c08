// Sums over threads, and their quotients, for real or complex numbers.

// R, or its complex form.
template <bool COMPLEX, class R> struct NumberOf {
    using Type = R;
};
template <class R> struct NumberOf<true, R> {
    using Type = Complex<R>;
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

// 1 / z, scaled so that no square overflows.
DEVICE double reciprocal(double x) { return 1 / x; }
DEVICE Complex<double> reciprocal(Complex<double> z) {
    const double scale = 1 / (fabs(z.re) + fabs(z.im));
    return conjugate(z * scale) * (scale / abs_squared(z * scale));
}
