// Orbitals from splines: phi = exp(i k.r) q, so each d/dr_a of q becomes d/dr_a + i k_a.
// Macros: HAS_PHASE, THREADS.

struct Orbitals {
    Table table;
    const double* reduced_k;  // [axis][column]
    const Real* signed_k;     // [axis][column]; the odd columns hold +k
    const int* outputs;       // where each column goes, or -1
    int first_column, end_column;
};

DEVICE Pair times_ik(Real k, Pair q) { return {-k * q.im, k * q.re}; }

template <Derivatives SET> DEVICE void add_wave_vector(Pair (&q)[distinct(SET)], int axis, Real k) {
    if constexpr (SET == LAPLACIAN) {
        // (d + ik)^2 q = d^2 q + ik (dq + (d + ik) q)
        const Pair shifted = q[1 + axis] + times_ik(k, q[0]);
        q[SECOND] = q[SECOND] + times_ik(k, q[1 + axis] + shifted);
        q[1 + axis] = shifted;
    } else {
        // Pascal's triangle: each pass shifts one more factor of every derivative that has one left.
#pragma unroll
        for (int pass = 0; pass < order_of(SET); pass++)
#pragma unroll
            for (int term = 63; term > 0; term--) {
                const int x = term / 16, y = term / 4 % 4, z = term % 4;
                if (x + y + z > order_of(SET) || (axis == 0 ? x : axis == 1 ? y : z) <= pass) continue;
                const Pair lower = q[partial(x - (axis == 0), y - (axis == 1), z - (axis == 2))];
                q[partial(x, y, z)] = q[partial(x, y, z)] + times_ik(k, lower);
            }
    }
}

DEVICE void sine_cosine_of_turns(float turns, Complex<float>& out) { sincospif(2 * turns, &out.im, &out.re); }
DEVICE void sine_cosine_of_turns(double turns, Complex<double>& out) { sincospi(2 * turns, &out.im, &out.re); }

// Calls `use(output, derivatives)` for every real output number, sharing them among the block.
template <Derivatives SET, class Use>
DEVICE void for_each_output(const Orbitals& orbitals, const Place& place, Use use) {
    constexpr int ROUNDS = (TABLE_STRIDE + 2 * THREADS - 1) / (2 * THREADS);
#pragma unroll 1
    for (int round = 0; round < ROUNDS; round++) {
        const int column = orbitals.first_column / 2 * 2 + 2 * (round * THREADS + threadIdx.x);
        if (column >= orbitals.end_column) break;
        Pair phase, q[distinct(SET)];
        if constexpr (HAS_PHASE) {
            double turns = 0;
#pragma unroll
            for (int axis = 0; axis < 3; axis++) turns += orbitals.reduced_k[axis * TABLE_STRIDE + column] * place.cells[axis];
            sine_cosine_of_turns(Real(turns - rint(turns)), phase);
        }
        spline_pair<SET>(orbitals.table, place, column, q);
        if constexpr (HAS_PHASE) {
#pragma unroll
            for (int axis = 0; axis < 3; axis++) add_wave_vector<SET>(q, axis, orbitals.signed_k[axis * TABLE_STRIDE + column + 1]);
#pragma unroll
            for (int row = 0; row < distinct(SET); row++) q[row] = phase * q[row];
        }
        const Pack<int, 2> outputs = *reinterpret_cast<const Pack<int, 2>*>(orbitals.outputs + column);
#pragma unroll
        for (int part = 0; part < 2; part++) {
            Real derivatives[distinct(SET)];
#pragma unroll
            for (int row = 0; row < distinct(SET); row++) derivatives[row] = part ? q[row].im : q[row].re;
            if (outputs.at[part] >= 0) use(outputs.at[part], derivatives);
        }
    }
}

// Adds this thread's share of sum_j x_j phi_j for the first N derivatives, without conjugation, and
// passes each real output number on to `use`. Complex orbitals need a complex x.
template <Derivatives SET, class Entry, int N, class Use>
DEVICE void add_products(const Orbitals& orbitals, const Place& place, const Entry* x, WideOf<Entry> (&sums)[N], Use use) {
    constexpr int PARTS = 1 + IS_COMPLEX<Entry>;
    for_each_output<SET>(orbitals, place, [&](int output, const Real (&derivatives)[distinct(SET)]) {
        const auto entry = cast<WideOf<Entry>>(x[output / PARTS]);
        const auto factor = output % PARTS == 0 ? entry : entry * from_parts<WideOf<Entry>>(0, 1);
#pragma unroll
        for (int row = 0; row < N; row++) sums[row] = sums[row] + factor * double(derivatives[row]);
        use(output, derivatives);
    });
}
