// A whole update by one block, with W and T in shared memory, and one read and one write of A.
//
// A team of SPAN warps holds 16 rows of A in registers, each warp STRIPS tiles across. It forms their
// part of A W, and subtracts (A W) T. Macros: GROUPS, STRIPS, SPAN, TEAMS, BLOCKS, and WIDE for a few
// warps with many registers. Their rows crowd the second-level cache, so they ask for them late and sparingly.

constexpr int WARPS = SPAN * TEAMS, THREADS = WARPS * WARP;
// The panels are padded with zeros to so many tiles across.
constexpr int TILES = SPAN * STRIPS;
// A matrix no wider than a warp is cheap to look at first, so that it stays as it was whatever it holds.
constexpr bool IS_SMALL = TILES * TILE <= WARP;
// If W and T stay below 2^MODEST, only entries of A beyond the root of the type's range can overflow.
constexpr int MODEST = (Format<RealOf<Stored>>::BIAS / 2 - 19) / 2;

DEVICE int block_warp() { return WARPS == 1 ? 0 : own_warp(); }
DEVICE bool is_modest(u32 magnitude) { return exponent_of<double>(magnitude) < MODEST; }

// It follows the two panels in shared memory, and the slots follow it.
union Workspace {
    Solver solver;
    Pair partial[2][SPAN > 1 ? WARPS : 1][2][WARP];
};

// Copies the row `source(slot)` of a matrix to each row of a panel, or zeros if that is VACANT.
// Returns the largest magnitude that this thread saw.
template <class Source> DEVICE u32 fill_panel(Tiled panel, Strided matrix, int n, Source source) {
    constexpr int ROUNDS = (STRIPS + TEAMS - 1) / TEAMS;
    Pack<Stored, 2> pairs[GROUPS][ROUNDS] = {};
    unrolled<GROUPS>([&](int group) {
        const i64 row = source(lane_row(group));
        const int first = callers_column(lane_column(block_warp(), 0)), room = row == VACANT ? 0 : n - first;
        const Stored* entry = &matrix(row, first);
        unrolled<2 * ROUNDS>([&](int i) {
            const int offset = RowShare::offset(i / 2 * WARPS, i % 2);
            if (offset < room) pairs[group][i / 2].at[i % 2] = entry[offset * matrix.column_stride];
        });
    });
    u32 largest = 0;
    unrolled<GROUPS * ROUNDS>([&](int i) {
        const int group = i / ROUNDS, tile = i % ROUNDS * WARPS + block_warp();
        const Pair pair = {{cast<Wide>(pairs[group][i % ROUNDS].at[0]), cast<Wide>(pairs[group][i % ROUNDS].at[1])}};
        largest = max(largest, magnitude(pair));
        if (STRIPS % TEAMS == 0 || tile < TILES) panel.at(group, tile) = pair;
    });
    return largest;
}

// The first lane that has the same place.
DEVICE int first_with(int place, int k) {
    int first = lane_index();
#pragma unroll(LOOKAHEAD)
    for (int slot = k - 1; slot >= 0; slot--)
        if (__shfl_sync(ALL_LANES, place, slot) == place && lane_index() < k) first = slot;
    return first;
}

// Adds each repeated vector to the first of its place.
DEVICE void merge_repeats(Tiled vectors, int first, int k) {
    __syncthreads();
#pragma unroll 1
    for (int slot = 1; slot < k; slot++) {
        const int target = __shfl_sync(ALL_LANES, first, slot);
#pragma unroll 1
        for (int column = threadIdx.x; target != slot && column < TILES * TILE; column += THREADS) {
            vectors(target, column) = vectors(target, column) + vectors(slot, column);
            vectors(slot, column) = {};
        }
    }
}

// Writes B and its bound, and returns whether this thread's entries are finite.
DEVICE bool form_overlap(const Job& job, Slots slots, Tiled rows, Tiled vectors, Solver& solver) {
    bool finite = true;
    for (int task = block_warp(); task < (GROUPS + 1) / 2 * GROUPS; task += WARPS) {
        Overlap overlap = {};
        overlap.add(rows, vectors, task / GROUPS, task % GROUPS, 0, TILES);
        unrolled<2>([&](int half) {
            if (task / GROUPS * 2 + half < GROUPS)
                solver.minus_small().at(task / GROUPS * 2 + half, task % GROUPS) = {};
        });
        overlap.each_entry(job, slots, task / GROUPS, task % GROUPS,
                           [&](int row, int column, Wide entry, double bound) {
                               solver.minus_small()(row, column) = -entry;
                               solver.copies[0][row][column] = entry, solver.bound[row][column] = bound;
                               finite &= is_finite(bound);
                           });
    }
    return finite;
}

// out += left smallᵀ
DEVICE void multiply_small(Stack (&out)[GROUPS], const Stack (&left)[GROUPS], Tiled small) {
    unrolled<GROUPS * GROUPS>(
        [&](int i) { multiply(out[i % GROUPS], left[i / GROUPS], small.at(i % GROUPS, i / GROUPS)); });
}

// Tᵀ, each tile in the place of D's. Returns the largest magnitude that this thread saw.
DEVICE u32 form_new_rows(Tiled new_rows, Tiled rows, Tiled minus_small, Tiled small_inverse) {
    const Transposed left = {rows, TILES};
    u32 largest = 0;
#pragma unroll 1
    for (int tile = 2 * block_warp(); tile < TILES; tile += 2 * WARPS) {
        Stack sums[GROUPS] = {}, residual[GROUPS];
        unrolled<2 * GROUPS>([&](int i) { residual[i / 2][i % 2] = left.load(tile + i % 2, i / 2); });
        multiply_small(sums, residual, small_inverse);
        multiply_small(residual, sums, minus_small);
        multiply_small(sums, residual, small_inverse);
        __syncwarp();
        unrolled<2 * GROUPS>([&](int i) {
            largest = max(largest, magnitude(sums[i / 2][i % 2]));
            if (tile + i % 2 < TILES) new_rows.at(tile + i % 2, i / 2) = sums[i / 2][i % 2];
        });
    }
    return largest;
}

// A barrier whose number is no constant makes a block reserve all sixteen, and then only four blocks are resident.
DEVICE int team_index() { return TEAMS == 1 ? 0 : block_warp() / SPAN; }

// Sums a stack over the team. Two rooms take turns, so that one barrier is enough.
DEVICE void team_sum(Stack& stack, Workspace& workspace, int& turn) {
    if constexpr (SPAN > 1) {
        auto& partial = workspace.partial[turn ^= 1];
        const int warp = block_warp();
        unrolled<2>([&](int half) { partial[warp][half][lane_index()] = stack[half]; });
        __barrier_sync_count(1 + team_index(), SPAN * WARP);
        unrolled<2 * SPAN>([&](int i) {
            const Pair pair = partial[warp / SPAN * SPAN + i / 2][i % 2][lane_index()];
            stack[i % 2] = i < 2 ? pair : stack[i % 2] + pair;
        });
    }
}

// Asks for the team's 16 rows ahead of their use.
DEVICE void prefetch_rows(Strided inverse, Slots slots, int stack) {
    const int n = slots.n;
    if (IS_SMALL || 2 * TILE * stack >= n) return;
    if constexpr (WIDE && PAIRED && sizeof(Stored) == sizeof(double)) {
        const int member = threadIdx.x % (SPAN * WARP), row = 2 * TILE * stack + member;
        if (member < 2 * TILE && row < n && slots.of_row(row) == VACANT)
            prefetch(&inverse(row, 0), n * sizeof(Stored), 0, 1);
    } else {
        Patch{2 * TILE * stack, 0, 2 * TILE, TILES * TILE}.prefetch<SPAN * WARP>(inverse, n);
    }
}

// A -= (A W) T. Returns whether this thread's results are finite; a rehearsal only tells that.
DEVICE bool stream(Strided inverse, Slots slots, Tiled vectors, Tiled new_rows, Workspace& workspace, bool rehearsal) {
    const int n = slots.n, first_strip = block_warp() % SPAN * STRIPS;
    u32 largest = 0;
    int turn = 0;
#pragma unroll 1
    for (int stack = team_index(); 2 * TILE * stack < n; stack += TEAMS) {
        RowShare rows[2] = {RowShare::of(inverse, n, 2 * stack, first_strip),
                            RowShare::of(inverse, n, 2 * stack + 1, first_strip)};
        Stack x[STRIPS], factors[GROUPS] = {};
        const auto is_skipped = [&](int half) { return WIDE && slots.of_row(lane_row(2 * stack + half)) != VACANT; };
        const RowShare old[2] = {rows[0].unless(is_skipped(0)), rows[1].unless(is_skipped(1))};
        unrolled<2 * STRIPS>([&](int i) { x[i / 2][i % 2] = old[i % 2].load(i / 2); });
        if (!WIDE) prefetch_rows(inverse, slots, stack + TEAMS);
        unrolled<STRIPS>([&](int strip) {
            unrolled<GROUPS>(
                [&](int group) { multiply(factors[group], x[strip], vectors.at(group, first_strip + strip)); });
        });
        if (WIDE) prefetch_rows(inverse, slots, stack + TEAMS);
        unrolled<GROUPS>([&](int group) { team_sum(factors[group], workspace, turn); });
        unrolled<2>([&](int half) {
            const int slot = slots.of_row(lane_row(2 * stack + half));
            unrolled<GROUPS>(
                [&](int group) { factors[group][half] = factors_from(factors[group][half], slot, group); });
            if (!WIDE && slot != VACANT) unrolled<STRIPS>([&](int strip) { x[strip][half] = {}; });
            rows[half] = rows[half].unless(rehearsal);
        });
        unrolled<STRIPS>([&](int strip) {
            unrolled<GROUPS>(
                [&](int group) { multiply(x[strip], factors[group], new_rows.at(first_strip + strip, group)); });
            unrolled<2>([&](int half) {
                rows[half].store(strip, x[strip][half]);
                largest = max(largest, stored_magnitude(x[strip][half]));
            });
        });
    }
    return largest < OVERFLOWED;
}

// The largest magnitude in this thread's part of a small matrix.
DEVICE u32 largest_entry(Strided inverse, int n) {
    const i64 along = DENSE ? 1 : inverse.row_stride, across = DENSE ? inverse.row_stride : inverse.column_stride;
    const int warp = block_warp(), lines = lane_index() < n ? n - warp : 0;
    const Stored* entry = inverse.first + lane_index() * along + warp * across;
    u32 largest = 0;
    unrolled<(TILES * TILE + WARPS - 1) / WARPS>([&](int round) {
        largest = max(largest, magnitude(cast<Wide>(round * WARPS < lines ? *entry : Stored{})));
        entry += WARPS * across;
    });
    return largest;
}

DEVICE int update(const Job& job, i64 item, Determinant& determinant) {
    extern __shared__ __align__(16) char memory[];
    const int n = job.n, k = job.slots, panel = GROUPS * TILES * TILE_ENTRIES;
    Wide* const panels = reinterpret_cast<Wide*>(memory);
    const Tiled vectors = {panels, GROUPS, 1, GROUPS}, rows = {panels + panel, GROUPS, 1, GROUPS};
    const Tiled new_rows = {rows.first, TILES, GROUPS, 1};
    Workspace& workspace = *reinterpret_cast<Workspace*>(panels + 2 * panel);
    int* const places = reinterpret_cast<int*>(&workspace + 1);
    const Slots slots = {places, places + ORDER, k, n};
    const Strided inverse = job.inverse[item];

    int place = lane_index() < k ? job.place(item, lane_index()) : VACANT;
    if (job.apply && GROUPS == 1) prefetch_rows(inverse, slots, team_index());
    u32 largest =
        fill_panel(vectors, job.vectors[item], n, [&](int slot) { return slot < k ? job.vector_row(slot) : VACANT; });
    if (job.apply && IS_SMALL) largest = max(largest, largest_entry(inverse, n));
    const int first = first_with(place, k);
    const bool repeats = __any_sync(ALL_LANES, first != lane_index());
    if (__any_sync(ALL_LANES, lane_index() < k && place == VACANT) || repeats && !job.adds) return BAD_INDEX;
    if (repeats) merge_repeats(vectors, first, k);
    if (first != lane_index()) place = VACANT;
    if (threadIdx.x < k) slots.assign(threadIdx.x, place);
    fill_panel(rows, inverse, n, [&](int slot) { return __shfl_sync(ALL_LANES, place, slot); });
    __syncthreads();

    // Large panels come first; these rows then arrive while B is inverted.
    if (job.apply && GROUPS > 1 && !WIDE) prefetch_rows(inverse, slots, team_index());
    if (!__syncthreads_and(form_overlap(job, slots, rows, vectors, workspace.solver))) return NOT_FINITE;
    if (job.apply && WIDE) prefetch_rows(inverse, slots, team_index());
    const Solution solution = solve<THREADS>(workspace.solver, slots);
    determinant = solution.determinant;
    const int verdict = job.judge(solution.kappa, determinant);
    if (verdict != GOOD || !job.apply) return verdict;

    largest = max(largest, form_new_rows(new_rows, rows, workspace.solver.minus_small(), solution.inverse));
#pragma unroll 1
    for (int rehearsals = __syncthreads_or(!is_modest(largest)) != 0; rehearsals >= 0; rehearsals--)
        if (!__syncthreads_and(stream(inverse, slots, vectors, new_rows, workspace, rehearsals))) return NOT_FINITE;
    return GOOD;
}

KERNEL __launch_bounds__(THREADS, BLOCKS) fused(const Job job) {
    await_earlier_kernels();
    Determinant determinant = Determinant::one();
    const int status = update(job, blockIdx.x, determinant);
    if (threadIdx.x == 0) job.report(blockIdx.x, status, determinant);
}
