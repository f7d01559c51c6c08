// What a move does to one walker, by one block. Macros: THREADS, WINDOW.

constexpr int WARPS = THREADS / WARP;

// Keeps `count` inverse rows current when the electron of row `own` takes the values u, with ratio
// rho: y = rows[own] / rho; x -= (x.u) y; rows[own] = y. A few lanes share each row.
DEVICE void update_window(Wide (*rows)[ROW], int count, int own, const Narrow* u, Wide ratio) {
    constexpr int LANES = THREADS >= 32 * WINDOW ? 32 : THREADS >= 16 * WINDOW ? 16 : 8, EACH = 2 / PARTS;
    using Wides = Pack<Wide, EACH>;
    const Wide scale = reciprocal(ratio);
    const Wides* y = reinterpret_cast<const Wides*>(rows[own]);
    for (int first = warp_index() * (WARP / LANES); first < count; first += THREADS / LANES) {
        const int row = first + lane_index() / LANES;
        const bool active = row < count && row != own;
        Wides* x = reinterpret_cast<Wides*>(rows[active ? row : own]);
        Wide sums[EACH] = {};
#pragma unroll 4
        for (int at = threadIdx.x % LANES; at < ROW / EACH; at += LANES) {
            const Wides entries = x[at];
            const auto values = reinterpret_cast<const Pack<Narrow, EACH>*>(u)[at];
#pragma unroll
            for (int i = 0; i < EACH; i++) sums[i] = multiply_add(entries.at[i], cast<Wide>(values.at[i]), sums[i]);
        }
        const Wide factor = -group_sum<LANES>(EACH == 2 ? sums[0] + sums[EACH - 1] : sums[0]) * scale;
        if (!active) continue;
#pragma unroll 4
        for (int at = threadIdx.x % LANES; at < ROW / EACH; at += LANES) {
            Wides entries = x[at];
            const Wides source = y[at];
#pragma unroll
            for (int i = 0; i < EACH; i++) entries.at[i] = multiply_add(factor, source.at[i], entries.at[i]);
            x[at] = entries;
        }
    }
    __syncthreads();
    for (int column = threadIdx.x; column < ROW; column += THREADS) rows[own][column] = rows[own][column] * scale;
}

// Copies whole padded rows, 16 bytes at a time.
template <class T> DEVICE void copy_rows(T (*to)[ROW], const T (*from)[ROW], int count) {
    using Chunk = Pack<int, 4>;
#pragma unroll 4
    for (int at = threadIdx.x; at < count * int(sizeof(T[ROW]) / sizeof(Chunk)); at += THREADS)
        reinterpret_cast<Chunk*>(to)[at] = reinterpret_cast<const Chunk*>(from)[at];
}

// Enters `moves` accepted moves, which multiplied the determinant by `ratio`.
DEVICE void record_moves(Record& record, Wide ratio, int moves) {
    const double modulus = hypot(real_part(ratio), imaginary_part(ratio));
    const Wide sign = from_parts<Wide>(record.sign[0], record.sign[1]) *
                      from_parts<Wide>(real_part(ratio) / modulus, imaginary_part(ratio) / modulus);
    record.sign[0] = real_part(sign);
    record.sign[1] = imaginary_part(sign);
    record.logabsdet += log(modulus);
    record.accepted += moves;
}
