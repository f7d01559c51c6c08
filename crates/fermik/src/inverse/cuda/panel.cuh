// A block's elimination of a matrix in strips: one strip in registers, then its effect on others.
//
// Macros: the first PIVOT_THREADS threads of the block hold PIVOT_ROWS rows of a strip each, and of
// these PIVOT_UNITS units at a time.

using PivotTeam = Team<PIVOT_THREADS>;
constexpr int PIVOT_COLUMNS = PIVOT_UNITS * PER_UNIT;
using PivotRows = Rows<PIVOT_THREADS, PIVOT_ROWS, PIVOT_COLUMNS>;

DEVICE int warp_count() { return blockDim.x / WARP; }
DEVICE bool is_in_pivot_team() { return uniform_warp() < PivotTeam::WARPS; }

// The strips of a matrix from `begin` on, as they are eliminated. The whole block calls each method.
struct Panel {
    WorkMatrix matrix;
    Ledger ledger;
    int n, begin;
    // M and L of strips.cuh. The diagonal blocks of L are replaced by the inverses of I - L.
    Strips multipliers, triangle;

    // Eliminates a strip that has had the updates of all earlier ones.
    DEVICE void eliminate(int strip) const {
        if (is_in_pivot_team()) {
            factor(strip);
            PivotTeam::sync();
            each_of_pivot_rows(strip, [&](int row, int unit, Unit* source) {
                triangle.unit(row, unit) = source ? *source : Unit{};
            });
            PivotTeam::sync();
            each_of_pivot_rows(strip, [&](int row, int unit, Unit* source) {
                if (source && (unit + 1) * PER_UNIT <= row) *source = {};
                else if (source && unit * PER_UNIT < row) source->at[0] = {};
            });
            if (uniform_warp() == 0)
                invert_diagonal_blocks(triangle.from(strip - begin, (strip - begin) * PER_UNIT));
            // Racecheck sees the block's barrier only for writes that a barrier of the team has followed.
            PivotTeam::sync();
        }
        __syncthreads();
    }

    // Applies STRIPS eliminated strips from `first` on to the strips from `target` to `end`, in chunks
    // of TILES tiles. Returns the largest magnitude that this thread stored.
    template <int STRIPS, int TILES> DEVICE u32 update(int first, int target, int end) const {
        if (target >= end) return 0;
        // Spare warps share the rows of a strip.
        const int sharers = max(warp_count() / (end - target), 1), warp = uniform_warp();
        const Strips own_triangle = triangle.from(first - begin, (first - begin) * PER_UNIT);
        u32 largest = 0;
#pragma unroll 1
        for (; target < end; target += warp_count() / sharers) {
            const int index = target + warp / sharers;
            StripUpdate<STRIPS> update(matrix, ledger, n, index, first);
            if (index < end) update.load_pivot_rows();
            if (sharers > 1) __syncthreads();
            if (index >= end) continue;
#pragma unroll
            for (int block = 0; block < update.BLOCKS; block++)
                update.solve(block, own_triangle.from(0, block));
            __syncwarp();
#pragma unroll 1
            for (int tile = warp % sharers * TILES; tile * TILE < n; tile += sharers * TILES) {
                const int step = ledger.step_of_row[min(tile * TILE + int(update.lane.index), n - 1)];
                update.template update<TILES>(tile, update.strip.from(0, tile), step,
                                              multipliers.from(first - begin, tile));
            }
            largest = max(largest, update.largest);
        }
        __syncthreads();
        return largest;
    }

  private:
    // Finds the pivots of a strip, and stores all its multipliers.
    DEVICE void factor(int strip) const {
        const Strips source = matrix.strip(strip), target = multipliers.from(strip - begin);
        const int first = strip * STRIP;
        PivotRows rows;
        rows.each([&](int r, int row) { rows.step[r] = row >= n ? PADDING : ledger.step_of_row[row]; });
#pragma unroll 1
        for (int unit = 0; unit < TILE; unit += PIVOT_UNITS) {
            const int done = unit * PER_UNIT;
            rows.each([&](int r, int row) {
#pragma unroll
                for (int u = 0; u < PIVOT_UNITS; u++)
                    rows.units[r][u] = row < n ? source.unit(row, unit + u) : Unit{};
            });
            if constexpr (PIVOT_UNITS < TILE)
                for (int k = 0; k < done && first + k < n; k++)
                    rows.repeat(first + k, [&](int row) { return target(row, k); });
            rows.factor(first + done, n - first - done, ledger);
            rows.each([&](int r, int row) {
                if (row >= tiles_for(n) * TILE) return;
#pragma unroll
                for (int u = 0; u < PIVOT_UNITS; u++) target.unit(row, unit + u) = rows.units[r][u];
            });
        }
    }

    // Visits the multipliers of a strip's pivot rows, unit by unit, with their place in the triangle.
    // A step beyond the last has none.
    template <class Visit> DEVICE void each_of_pivot_rows(int strip, Visit visit) const {
        const u32 thread = phase_thread();
        const int step = strip * STRIP + thread % STRIP, row = ledger.row_of_step[min(step, n - 1)];
#pragma unroll 2
        for (int unit = thread / STRIP; unit < (strip - begin + 1) * TILE; unit += PIVOT_THREADS / STRIP)
            visit(step - begin * STRIP, unit, step < n ? &multipliers.unit(row, unit) : nullptr);
    }

    // A lane computes a column of the inverse of I - L.
    static DEVICE void invert_diagonal_blocks(Strips square) {
        const Lane lane;
        const int column = lane.index % TILE, block = lane.index / TILE % PER_UNIT;
        const auto entry = [&](int i, int j) -> Work& { return square.from(0, block)(i, block * TILE + j); };
        Work x[TILE];
#pragma unroll
        for (int i = 0; i < TILE; i++) {
            x[i] = from_parts<Work>(i == column);
#pragma unroll
            for (int j = 0; j < i; j++) x[i] = multiply_add(entry(i, j), x[j], x[i]);
        }
        __syncwarp();
        if (lane.index >= STRIP) return;
#pragma unroll
        for (int i = 0; i < TILE; i++) entry(i, column) = x[i];
    }
};
