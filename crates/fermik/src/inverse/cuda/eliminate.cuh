// Gauss-Jordan steps with partial pivoting, on rows that a team holds in registers.
//
// Step k takes the unused row p with the largest a[p][k], and adds m[i] = -a[i][k] / a[p][k] times
// that row to every other row i. Rows are neither swapped nor scaled: the ledger records both.
// A step costs a reduction, a multiply-add for each entry that it changes, and in a team of several
// warps two barriers.

// A preferred pivot may be this many bits smaller than the largest candidate.
constexpr u32 PREFERENCE = 3 << Format<Real>::FRACTION_BITS;

__device__ constexpr u32 next_power_of_two(u32 x) { return x <= 1 ? 1 : 2 * next_power_of_two((x + 1) / 2); }

// Integers that order the candidates for a pivot, of which each of THREADS threads has ROWS. The bits say
// whether a row is unused, then its size, then its place, so that one maximum finds and names the pivot.
template <int THREADS, int ROWS> struct PivotKeys {
    static constexpr u32 UNUSED_BIT = 1u << 31, PLACES_EACH = next_power_of_two(ROWS);
    static constexpr u32 PLACE = next_power_of_two(THREADS * PLACES_EACH) - 1;

    static DEVICE u32 of(int step, u32 size, u32 thread, int row) {
        return (step <= UNUSED ? UNUSED_BIT : 0) | size & ~PLACE | PLACES_EACH * thread + row;
    }
    static DEVICE u32 thread(u32 key) { return (key & PLACE) / PLACES_EACH; }
    static DEVICE u32 row(u32 key) { return key % PLACES_EACH; }
};

// A thread's share of a strip.
template <int THREADS, int ROWS, int COLUMNS> struct Rows {
    using Threads = Team<THREADS>;
    using Keys = PivotKeys<THREADS, ROWS>;
    static constexpr int UNITS = COLUMNS / PER_UNIT, WARPS = Threads::WARPS;

    const u32 rank = phase_thread();
    Unit units[ROWS][UNITS];
    int step[ROWS];

    DEVICE Work& at(int r, int column) { return units[r][column / PER_UNIT].at[column % PER_UNIT]; }

    // Calls `visit(r, row)` for this thread's r-th row, which has that number in the matrix.
    template <class Visit> DEVICE void each(Visit visit) const {
        // More rows would spill anyway, and unrolling them would only slow the compiler.
        constexpr int UNROLL = ROWS <= 20 ? ROWS : 1;
#pragma unroll UNROLL
        for (int r = 0; r < ROWS; r++) visit(r, int(rank + THREADS * r));
    }

    // Eliminates at most `count` columns, as the steps from `first` on, and leaves their multipliers in
    // them. A pivot's own place gets a one.
    DEVICE void factor(int first, int count, const Ledger& ledger) {
#pragma unroll
        for (int k = 0; k < COLUMNS; k++) {
            if (k >= count) break;
            eliminate(k, first + k, ledger);
        }
        each([&](int r, int row) {
            if (step[r] < first) return;
            ledger.step_of_row[row] = step[r];
            ledger.row_of_step[step[r]] = row;
        });
    }

    // Applies an earlier step to these columns, given the multiplier of each row.
    template <class Multiplier> DEVICE void repeat(int earlier, Multiplier multiplier_of) {
        Unit(&pivots)[UNITS] = exchange().row;
        Threads::sync();
        each([&](int r, int) {
            if (step[r] == earlier) memcpy(pivots, units[r], sizeof(pivots));
        });
        Threads::sync();
        each([&](int r, int row) {
            const Work m = step[r] == earlier || step[r] == PADDING ? Work{} : multiplier_of(row);
#pragma unroll
            for (int j = 0; j < COLUMNS; j++)
                at(r, j) = multiply_add(m, pivots[j / PER_UNIT].at[j % PER_UNIT], at(r, j));
        });
    }

  private:
    // The shared memory of a team of several warps. A single warp uses shuffles instead.
    struct alignas(16) Exchange {
        Unit row[UNITS];
        u32 keys[WARPS];
    };

    static DEVICE Exchange& exchange() {
        __shared__ Exchange shared;
        return shared;
    }

    // One step, with its pivot in column k. It changes the columns right of k.
    DEVICE void eliminate(int k, int this_step, const Ledger& ledger) {
        u32 keys[ROWS], own = 0;
        Work candidate = at(0, k);
        each([&](int r, int) {
            const u32 bonus = step[r] == preferred_for(this_step) ? PREFERENCE : 0;
            keys[r] = Keys::of(step[r], (magnitude(at(r, k)) + bonus) / 2, rank, r);
            if (keys[r] >= own) own = keys[r], candidate = at(r, k);
        });
        // Every thread divides, in the time that the search for the best key takes.
        const Work own_scale = opaque(reciprocal(candidate));
        u32 best = Team<Threads::LANES>::largest(own);

        // The pivot row reaches the others with the reciprocal in place of the pivot.
        const auto offer = [&](int r, int u) {
            Unit unit = units[r][u];
            if (u == k / PER_UNIT) unit.at[k % PER_UNIT] = own_scale;
            return unit;
        };
        if constexpr (WARPS > 1) {
            if (own == best) exchange().keys[rank / WARP] = best;
            Threads::sync();
            best = best_of_warps(exchange().keys);
            each([&](int r, int) {
                if (keys[r] != best) return;
#pragma unroll
                for (int u = k / PER_UNIT; u < UNITS; u++) exchange().row[u] = offer(r, u);
            });
            Threads::sync();
        }
        const auto pivot_unit = [&](int u) {
            if constexpr (WARPS > 1) return exchange().row[u];
            Unit unit = offer(0, u);
            each([&](int r, int) { unit = keys[r] == own ? offer(r, u) : unit; });
            return shuffle_xor(unit, Keys::thread(best) ^ rank);
        };

        Unit pivots = pivot_unit(k / PER_UNIT);
        const Work scale = pivots.at[k % PER_UNIT];
        if (rank == 0) ledger.reciprocal[this_step] = scale;
        Work multipliers[ROWS];
        each([&](int r, int) {
            multipliers[r] = multiply_add(-(keys[r] == best ? Work{} : at(r, k)), scale, Work{});
        });
#pragma unroll
        for (int j = k + 1; j < COLUMNS; j++) {
            if (j % PER_UNIT == 0) pivots = pivot_unit(j / PER_UNIT);
            each([&](int r, int) {
                at(r, j) = multiply_add(multipliers[r], pivots.at[j % PER_UNIT], at(r, j));
            });
        }
        each([&](int r, int) {
            at(r, k) = keys[r] == best ? from_parts<Work>(1) : multipliers[r];
            if (keys[r] == best) step[r] = this_step;
        });
    }

    static DEVICE u32 best_of_warps(const u32 (&keys)[WARPS]) {
        if constexpr (WARPS > 8) return Team<WARP>::largest(keys[lane_index() % WARPS]);
        u32 best = 0;
#pragma unroll
        for (const u32 key : keys) best = max(best, key);
        return best;
    }
};
