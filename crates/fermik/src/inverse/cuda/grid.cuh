// The steps of eliminate.cuh for a whole matrix, in the registers of a few lanes of a warp.
//
// The lanes form a grid, with rows and columns dealt to them in turn. A step then shuffles only a lane's
// share of the pivot row and of the pivot column.
//
// Macros: the grid has ROW_LANES by COLUMN_LANES lanes, and the matrix an order of at most ORDER.

constexpr int GRID_LANES = ROW_LANES * COLUMN_LANES;
using Lanes = Team<GRID_LANES>;

struct Grid {
    static constexpr int ROWS = (ORDER + ROW_LANES - 1) / ROW_LANES, COLUMNS = ORDER / COLUMN_LANES;
    using Keys = PivotKeys<ROW_LANES, ROWS>;

    const u32 row_lane = Lanes::rank() % ROW_LANES, column_lane = Lanes::rank() / ROW_LANES;
    // A last column holds a copy of the pivot's.
    static constexpr int CURRENT = COLUMNS;
    Work a[ROWS][COLUMNS + 1];
    int step[ROWS];

    // The numbers in the matrix of this lane's rows and columns.
    DEVICE int row(int r) const { return row_lane + ROW_LANES * r; }
    DEVICE int column(int c) const { return column_lane + COLUMN_LANES * c; }

    // Takes the entries from `source(row, column)`, which is zero beyond n.
    template <class Source> DEVICE RowSquares load(int n, Source& source) {
        RowSquares squares = RowSquares::none();
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            Real square = 0;
#pragma unroll
            for (int c = 0; c < COLUMNS; c++)
                square += abs_squared(a[r][c] = source(min(row(r), ORDER - 1), column(c)));
#pragma unroll
            for (int distance = ROW_LANES; distance < GRID_LANES; distance *= 2)
                square += shuffle_xor(square, distance);
            if (row(r) < n) squares = squares.merge(RowSquares::of(square));
            step[r] = row(r) < n ? UNUSED : PADDING;
        }
        return Team<ROW_LANES>::merge(squares);
    }

    // With INVERT this leaves the W of `Ledger`, less a one at each pivot. Otherwise it does only what the
    // pivots need.
    template <bool INVERT> DEVICE void eliminate(int n, const Ledger& ledger) {
#pragma unroll
        for (int c = 0; c < COLUMNS; c++)
#pragma unroll 1
            for (int owner = 0; owner < COLUMN_LANES && COLUMN_LANES * c + owner < n; owner++)
                eliminate_column(c, owner, INVERT ? 0 : c, ledger);
#pragma unroll
        for (int r = 0; r < ROWS; r++)
            if (step[r] >= 0 && column_lane == 0) ledger.row_of_step[step[r]] = row(r);
    }

  private:
    // Lanes that differ only in their columns have the same keys, but a whole warp reduces fastest.
    static constexpr int SEARCHERS = GRID_LANES == WARP ? WARP : ROW_LANES;

    // Gives each lane its share of the row with this key, from column `first` on, and marks that row.
    // Without `opaque` the compiler would index the rows, which moves them out of the registers.
    template <int R = 0> DEVICE void take_row(u32 key, int this_step, int first, Work (&share)[COLUMNS + 1]) {
        const int distance = Keys::thread(key) ^ row_lane;
        const auto mark = [&](int r, bool is_pivot) {
            a[r][CURRENT] = is_pivot ? Work{} : opaque(a[r][CURRENT]);
            step[r] = is_pivot ? this_step : step[r];
        };
        if constexpr (GRID_LANES == WARP) {
            // The whole warp takes one branch, which is cheaper than selecting each entry.
            if constexpr (R + 1 < ROWS)
                if (Keys::row(key) != R) return take_row<R + 1>(key, this_step, first, share);
#pragma unroll
            for (int c = CURRENT; c >= first; c--) share[c] = shuffle_xor(opaque(a[R][c]), distance);
            mark(R, distance == 0);
        } else {
#pragma unroll
            for (int c = CURRENT; c >= first; c--) {
                Work chosen = opaque(a[0][c]);
#pragma unroll
                for (int r = 1; r < ROWS; r++) {
                    const Work entry = opaque(a[r][c]);
                    chosen = Keys::row(key) == r ? entry : chosen;
                }
                share[c] = shuffle_xor(chosen, distance);
            }
#pragma unroll
            for (int r = 0; r < ROWS; r++) mark(r, distance == 0 && Keys::row(key) == r);
        }
    }

    // The step for column c of the lanes whose `column_lane` is `owner`. It changes columns from `first` on.
    DEVICE void eliminate_column(int c, int owner, int first, const Ledger& ledger) {
        const int this_step = COLUMN_LANES * c + owner;
        u32 best = 0;
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            a[r][CURRENT] =
                COLUMN_LANES == 1 ? a[r][c] : shuffle_xor(a[r][c], ROW_LANES * (column_lane ^ owner));
            best = max(best, Keys::of(step[r], magnitude(a[r][CURRENT]), row_lane, r));
        }
        Work pivot_row[COLUMNS + 1];
        take_row(Team<SEARCHERS>::largest(best), this_step, first, pivot_row);

        const Work scale = reciprocal(pivot_row[CURRENT]), factor = opaque(-scale);
        if (Lanes::rank() == 0) ledger.reciprocal[this_step] = scale;
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            const Work multiplier = a[r][CURRENT] * factor;
#pragma unroll
            for (int j = first; j < COLUMNS; j++) a[r][j] = multiply_add(multiplier, pivot_row[j], a[r][j]);
            if (COLUMN_LANES == 1 || column_lane == owner) a[r][c] = multiplier;
        }
    }
};
