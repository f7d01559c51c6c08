// Powers of two for rows and columns that leave no entry above 2, and an entry of 1 or more in each
// row, each in another column. It is the method of cpu/scaling.rs, which gives the reasons, with a
// team's threads sharing each loop over a row or a column.

// The cost of a zero. Other costs, and their sums along paths, stay far below half of it.
constexpr int ABSENT = 1 << 29;
// The owner of a column that has none, and the column before the first of a path.
constexpr int NONE = -1;
constexpr int BALANCING_SWEEPS = 2;
// The scales of a dense matrix that nobody has scaled differ by less.
constexpr int SEVERE_BITS = 16;

// The power of two that brings the larger part of a finite `value` between 1 and 2.
DEVICE int cost(Stored value) {
    constexpr int LIFT = 64;
    const Wide wide = cast<Wide>(value);
    const int exponent = exponent_of<double>(magnitude(wide));
    if (exponent > -Format<double>::BIAS) return -exponent;
    const u32 lifted = magnitude(wide * power_of_two<double>(LIFT));
    return lifted ? LIFT - exponent_of<double>(lifted) : ABSENT;
}

// Entry (i, j) is to be multiplied by 2^(rows[i] + columns[j]).
struct Scaling {
    int *rows, *columns;

    DEVICE Scaling transposed() const { return {columns, rows}; }
    DEVICE int operator()(int row, int column) const { return rows[row] + columns[column]; }
};

template <class Threads> struct ScalingSearch {
    Matrix a;
    int n;
    Scaling scaling;
    // By column: its row, its distance in the search, the column whose owner reaches it best, and
    // whether the distance is final.
    int *owners, *distances, *previous, *settled;

    // `tables` has room for 4 n numbers.
    DEVICE ScalingSearch(Matrix a, int n, Scaling scaling, int* tables)
        : a(a), n(n), scaling(scaling), owners(tables), distances(tables + n), previous(tables + 2 * n),
          settled(tables + 3 * n) {}

    // Sets the scaling, its part of the findings, and the preferred pivots. The exponents of a failure
    // mean nothing.
    DEVICE void run(Findings& findings, const Ledger& ledger) {
        const int status = !is_input_finite() ? NOT_FINITE : find() ? GOOD : SINGULAR;
        const int exponent = exponent_sum(scaling);
        const bool prefers = status == GOOD && is_severe();
        each([&](int column) {
            if (prefers) ledger.step_of_row[owners[column]] = preferred_for(column);
            else ledger.step_of_row[column] = UNUSED;
        });
        if (Threads::rank() == 0) findings.scaling_status = status, findings.scaling_exponent = exponent;
    }

  private:
    template <class Visit> DEVICE void each(Visit visit) const {
#pragma unroll 1
        for (int index = Threads::rank(); index < n; index += Threads::THREADS) visit(index);
    }

    template <class T> static DEVICE T least(T value) {
        return Threads::reduce(value, [](T a, T b) { return min(a, b); });
    }

    static DEVICE bool is_present(int slack) { return slack < ABSENT / 2; }

    // By how many bits a scaled entry lies below 1.
    DEVICE int slack(int row, int column) const { return cost(a(row, column)) - scaling(row, column); }

    DEVICE bool is_input_finite() const {
        int finite = 1;
        each([&](int column) {
            scaling.rows[column] = scaling.columns[column] = 0;
            for (int row = 0; row < n; row++) finite &= is_finite(a(row, column));
        });
        return least(finite);
    }

    // Whether the scales of the rows, or those of the columns, lie far apart.
    DEVICE bool is_severe() const {
        int even = 1;
        each([&](int index) {
            even &= max(abs(scaling.rows[index] - scaling.rows[0]),
                        abs(scaling.columns[index] - scaling.columns[0])) <= SEVERE_BITS;
        });
        return !least(even);
    }

    DEVICE int exponent_sum(Scaling of) const {
        u32 sum = 0;
        each([&](int index) { sum += of(index, index); });
        return Threads::reduce(sum, [](u32 a, u32 b) { return a + b; });
    }

    // From no scaling, brings the largest entry of each row to 1, and then that of each column.
    DEVICE bool fit(Matrix matrix, Scaling fitted) const {
        each([&](int column) { fitted.columns[column] = 0; });
#pragma unroll 1
        for (int side = 0; side < 2; side++) {
            Threads::sync();
            int present = 1;
            each([&](int row) {
                int gap = ABSENT;
                for (int column = 0; column < n; column++)
                    gap = min(gap, cost(matrix(row, column)) - fitted.columns[column]);
                present &= is_present(gap);
                fitted.rows[row] = is_present(gap) ? gap : 0;
            });
            if (!least(present)) return false;
            matrix = matrix.transposed(), fitted = fitted.transposed();
        }
        return true;
    }

    DEVICE bool find() {
        const Scaling other = {distances, previous};
        if (!fit(a, scaling) || !fit(a.transposed(), other.transposed())) return false;
        const bool from_columns = exponent_sum(other) > exponent_sum(scaling);
        Threads::sync();
        each([&](int index) {
            if (from_columns)
                scaling.rows[index] = other.rows[index], scaling.columns[index] = other.columns[index];
            owners[index] = NONE;
        });
        for (int row = 0; row < n; row++)
            if (!assign(row)) return false;
        for (int turn = 0; turn < BALANCING_SWEEPS * n; turn++) balance(turn % n);
        Threads::sync();
        return true;
    }

    // The Hungarian method: Dijkstra's search for the shortest path of slacks to a free column.
    DEVICE bool assign(int new_row) {
        Threads::sync();
        each([&](int column) { distances[column] = ABSENT, settled[column] = false; });
        int row = new_row, column = NONE, length = 0;
        while (row != NONE) {
            // Among the nearest columns a free one comes first, as it ends the search.
            u64 best = ~0ull;
            each([&](int next) {
                if (next == column) settled[next] = true;
                if (settled[next]) return;
                const int distance = length + slack(row, next);
                if (distance < distances[next]) distances[next] = distance, previous[next] = column;
                best = min(best, u64(2 * distances[next] + (owners[next] != NONE)) << 32 | next);
            });
            best = least(best);
            column = int(best), length = int(best >> 33);
            if (!is_present(length)) return false;
            row = owners[column];
        }
        Threads::sync();
        each([&](int passed) {
            if (!settled[passed]) return;
            scaling.columns[passed] -= length - distances[passed];
            scaling.rows[owners[passed]] += length - distances[passed];
        });
        Threads::sync();
        if (Threads::rank() == 0) {
            scaling.rows[new_row] += length;
            for (; previous[column] != NONE; column = previous[column])
                owners[column] = owners[previous[column]];
            owners[column] = new_row;
        }
        return true;
    }

    // Evens out the other entries in the row and the column of an assigned entry.
    DEVICE void balance(int column) {
        constexpr int DIGITS = sizeof(Real) == 8 ? 52 : 23;
        Threads::sync();
        const int row = owners[column];
        int along = DIGITS, down = DIGITS;
        each([&](int index) {
            if (index != column) along = min(along, slack(row, index));
            if (index != row) down = min(down, slack(index, column));
        });
        const int shift = (least(along) - least(down)) / 2;
        Threads::sync();
        if (Threads::rank() == 0) scaling.rows[row] += shift, scaling.columns[column] -= shift;
    }
};
