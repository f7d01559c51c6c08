// What a move does to one walker, by one block. Macros: WINDOW, PREFETCH.

constexpr int WARPS = THREADS / WARP;

// A thread's share of an electron's gradient rows, which can be loaded well before its use.
struct GradientShare {
    static constexpr int COLUMNS = (ROW + THREADS - 1) / THREADS;
    Narrow entries[COLUMNS][3];

    DEVICE void load(const Narrow (&rows)[VGL][ROW]) {
#pragma unroll
        for (int at = 0; at < 3 * COLUMNS; at++) {
            const int column = at / 3 * THREADS + threadIdx.x;
            entries[at / 3][at % 3] = column < ROW ? rows[1 + at % 3][column] : Narrow{};
        }
    }

    // Adds the share's products with the inverse row x.
    DEVICE void add_products(const Wide* x, Wide (&sums)[3]) const {
#pragma unroll
        for (int at = 0; at < 3 * COLUMNS; at++) {
            const int column = at / 3 * THREADS + threadIdx.x;
            if (column < ROW) sums[at % 3] = multiply_add(x[column], cast<Wide>(entries[at / 3][at % 3]), sums[at % 3]);
        }
    }
};

// Writes the value, gradient and Laplacian at r to `trial`, and adds this thread's share of the
// products of the first N of them with the inverse row x.
template <int N>
DEVICE void evaluate_trial(const Orbitals& orbitals, const double (&r)[3], const Wide* x, Narrow (*trial)[ROW], Wide (&sums)[N]) {
    const Place place = locate(orbitals.table, r);
    if (PREFETCH) prefetch_place(orbitals.table, place, THREADS);
    for_each_output<LAPLACIAN>(orbitals, place, [&](int output, const Real (&vgl)[VGL]) {
        const Wide factor = output % PARTS == 0 ? x[output / PARTS] : x[output / PARTS] * from_parts<Wide>(0, 1);
#pragma unroll
        for (int row = 0; row < VGL; row++) {
            reinterpret_cast<Real*>(trial[row])[output] = vgl[row];
            if (row < N) sums[row] = sums[row] + factor * double(vgl[row]);
        }
    });
}

DEVICE Wide reciprocal(Wide z) { return conjugate(z) * (1 / abs_squared(z)); }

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
