// Tricubic B-splines, one thread a pair of neighbouring columns of the table.
//
// q = sum_xyz w_x w_y w_z c[i + x][j + y][k + z], contracted along z, then y, then x.
// A position reads 64 rows of the table once. Macros: COEFFICIENT, TABLE_STRIDE.

using Coefficient = COEFFICIENT;
using Real = decltype(Coefficient() * 1.0f);
using Pair = Complex<Real>;

// The sets of `Derivatives` in derivatives.rs.
enum Derivatives { VALUE, LAPLACIAN, HESSIAN, THIRD };

constexpr int HALO = 3;
constexpr int MAX_PARTIALS = 20;
constexpr int LAPLACIAN_ROW = MAX_PARTIALS;
constexpr int SECOND = 4;          // the first derivative after the value and the gradient
constexpr double FARTHEST = 1e14;  // cells; beyond it no digits are left for the place in a cell

// Partial derivatives of orders below `order`.
DEVICE constexpr int partials_below(int order) { return order * (order + 1) * (order + 2) / 6; }
// The place of the derivative that takes x, y and z so many times.
DEVICE constexpr int partial(int x, int y, int z) { return partials_below(x + y + z) + (y + z) * (y + z + 1) / 2 + z; }
DEVICE constexpr int order_of(Derivatives set) { return set == VALUE ? 0 : set == THIRD ? 3 : 2; }
DEVICE constexpr int distinct(Derivatives set) { return set == LAPLACIAN ? 5 : partials_below(order_of(set) + 1); }

struct Table {
    const Coefficient* coefficients;
    const float* scales;
    const Real (*to_cartesian)[MAX_PARTIALS];
    double reciprocal[3][3];
    int grid[3];
    int antiperiodic[3];
    i64 stride;
};

struct Place {
    double cells[3];  // not wrapped
    const Coefficient* corner;
    Real fraction[3];
    Real sign;
};

// A position that is not finite gets a valid corner and NaN fractions.
DEVICE Place locate(const Table& table, const double (&r)[3]) {
    Place place;
    place.sign = 1;
    i64 row = 0;
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        double u = r[0] * table.reciprocal[0][axis] + r[1] * table.reciprocal[1][axis] + r[2] * table.reciprocal[2][axis];
        const bool near = fabs(u) < FARTHEST;
        u = near ? u : __longlong_as_double(-1);  // NaN
        // Rounding must not push a position on a cell face to the far side.
        const double wraps = -0x1p-52 < u && u < 0 ? 0 : floor(u);
        const double along = (u - wraps) * table.grid[axis];
        const int index = near ? min(int(along), table.grid[axis] - 1) : 0;
        place.cells[axis] = u;
        place.fraction[axis] = along - index;
        row = row * (table.grid[axis] + HALO) + index;
        if (table.antiperiodic[axis] && (i64(wraps) & 1)) place.sign = -place.sign;
    }
    place.corner = table.coefficients + row * TABLE_STRIDE;
    return place;
}

DEVICE i64 step_y(const Table& table) { return i64(table.grid[2] + HALO) * TABLE_STRIDE; }
DEVICE i64 step_x(const Table& table) { return (table.grid[1] + HALO) * step_y(table); }

// Starts all 16 runs of a place on their way from memory, by a block of `threads`.
DEVICE void prefetch_place(const Table& table, const Place& place, int threads) {
    const int run = threadIdx.x % 16;
    const Coefficient* start = place.corner + run / 4 * step_x(table) + run % 4 * step_y(table);
    prefetch(start, 4 * TABLE_STRIDE * sizeof(Coefficient), threadIdx.x / 16, threads / 16);
}

// The weight of coefficient `point` in the derivative of this order, at fraction t.
DEVICE Real weight(int order, int point, Real t) {
    // The last two weights mirror the first two.
    const Real s = point == 0 || point == 2 ? 1 - t : t, mirror = point == 0 || point == 2 ? -1 : 1;
    const bool outer = point == 0 || point == 3;
    switch (order) {
        case 0: return outer ? s * s * s * Real(1.0 / 6) : Real(2.0 / 3) + s * s * (Real(0.5) * s - 1);
        case 1: return mirror * (outer ? Real(0.5) * s * s : s * (Real(1.5) * s - 2));
        case 2: return outer ? s : 3 * s - 2;
        default: return mirror * (outer ? 1 : 3);
    }
}

DEVICE Pair widen(Pack<Coefficient, 2> stored) { return {Real(stored.at[0]), Real(stored.at[1])}; }

// The value less `centre`, and the derivatives along z. Differences lose fewer digits than weights.
DEVICE void along_z(const Pack<Coefficient, 2> (&stored)[4], Pair centre, Real t, Pair (&out)[4]) {
    Pair c[4];
#pragma unroll
    for (int z = 0; z < 4; z++) c[z] = widen(stored[z]);
    const Pair slope = c[2] - c[1], low = slope - (c[1] - c[0]), high = (c[3] - c[2]) - slope;
    out[0] = (c[1] - centre) + t * slope + weight(0, 0, t) * low + weight(0, 3, t) * high;
    out[1] = slope + weight(1, 0, t) * low + weight(1, 3, t) * high;
    out[2] = low + t * (high - low);
    out[3] = high - low;
}

// Every partial derivative by grid index up to ORDER.
template <int ORDER>
DEVICE void grid_derivatives(const Table& table, const Place& place, int column, Pair (&sums)[MAX_PARTIALS]) {
    Pair centre;
#pragma unroll
    for (int turn = 0; turn < 4; turn++) {
        const int x = turn ^ 1;  // the first plane holds the central coefficient
        // Sixteen loads go out before the first is used.
        Pack<Coefficient, 2> stored[4][4];
#pragma unroll
        for (int row = 0; row < 16; row++) {
            const Coefficient* from = place.corner + x * step_x(table) + row / 4 * step_y(table) + row % 4 * TABLE_STRIDE + column;
            stored[row / 4][row % 4] = *reinterpret_cast<const Pack<Coefficient, 2>*>(from);
        }
        if (turn == 0) centre = widen(stored[1][1]);
        Pair plane[4][4] = {};
#pragma unroll
        for (int y = 0; y < 4; y++) {
            Pair line[4];
            along_z(stored[y], centre, place.fraction[2], line);
#pragma unroll
            for (int j = 0; j <= ORDER; j++)
#pragma unroll
                for (int k = 0; k <= ORDER; k++)
                    if (j + k <= ORDER) plane[j][k] = plane[j][k] + weight(j, y, place.fraction[1]) * line[k];
        }
#pragma unroll
        for (int term = 0; term < 64; term++) {
            const int i = term / 16, j = term / 4 % 4, k = term % 4;
            if (i + j + k <= ORDER)
                sums[partial(i, j, k)] = sums[partial(i, j, k)] + weight(i, x, place.fraction[0]) * plane[j][k];
        }
    }
    sums[0] = sums[0] + centre;
}

// The distinct Cartesian derivatives of the splines `column` and `column + 1`.
template <Derivatives SET>
DEVICE void spline_pair(const Table& table, const Place& place, int column, Pair (&out)[distinct(SET)]) {
    Pair sums[MAX_PARTIALS] = {};
    grid_derivatives<order_of(SET)>(table, place, column, sums);
    Pair scale = {place.sign, place.sign};
    if constexpr (sizeof(Coefficient) == 2) scale = place.sign * Pair{table.scales[column], table.scales[column + 1]};
#pragma unroll
    for (int row = 0; row < distinct(SET); row++) {
        const int order = (row >= partials_below(1)) + (row >= partials_below(2)) + (row >= partials_below(3));
        const Real* mix = table.to_cartesian[SET == LAPLACIAN && row == SECOND ? LAPLACIAN_ROW : row];
        Pair sum = row == 0 ? sums[0] : Pair{};
#pragma unroll
        for (int term = 1; term < MAX_PARTIALS; term++)
            if (partials_below(order) <= term && term < partials_below(order + 1)) sum = sum + mix[term] * sums[term];
        out[row] = {sum.re * scale.re, sum.im * scale.im};
    }
}
