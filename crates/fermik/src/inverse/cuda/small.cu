// A few lanes invert a matrix in their registers. This is a first pass only.
//
// Flops: 2 n^3 for a real matrix, or n^3 for its determinant; four times that for a complex one.
// Bytes: one read and one write of the matrix, which pass through shared memory to be coalesced.
//
// Macros: HAS_OUTPUT is whether the inverse is wanted. RESIDENT_BLOCKS blocks are to fit a multiprocessor.

// A block is one warp, with this many teams.
constexpr int TEAMS = WARP / GRID_LANES;

// A team's shared memory.
struct Slot {
    // Rows of odd length avoid bank conflicts.
    static constexpr int PITCH = ORDER | 1;

    // The matrix, and then the transpose of its inverse.
    Work entries[ORDER * PITCH];
    Work reciprocal[ORDER];
    int row_of_step[ORDER];

    DEVICE Work& operator()(int row, int column) { return entries[row * PITCH + column]; }
};

// A lane's way through the entries of a matrix, in turns that each cover some lines of its memory.
struct Walk {
    static constexpr int WIDTH = next_power_of_two(ORDER < WARP ? ORDER : WARP), LINES = WARP / WIDTH;
    static constexpr int TURNS = (ORDER + LINES - 1) / LINES, PARTS = (ORDER + WIDTH - 1) / WIDTH;

    const int first_line = lane_index() / WIDTH, place;
    // Where the first entry lies in a matrix and in a slot, and the steps from turn to turn.
    i64 offset, offset_step;
    int index, index_step;

    // Lines longer than a warp are walked in parts.
    DEVICE Walk(const Matrices& matrices, int part, bool slot_is_transposed)
        : place(part * WIDTH + lane_index() % WIDTH) {
        const bool by_rows = matrices.has_dense_rows(), along_slot = by_rows != slot_is_transposed;
        const i64 line_stride = by_rows ? matrices.row_stride : matrices.column_stride;
        offset = first_line * line_stride + place * (by_rows ? matrices.column_stride : matrices.row_stride);
        offset_step = LINES * line_stride;
        index = along_slot ? first_line * Slot::PITCH + place : place * Slot::PITCH + first_line;
        index_step = along_slot ? LINES * Slot::PITCH : LINES;
    }

    DEVICE bool is_within(int turn, int n) const { return turn * LINES < (place < n ? n - first_line : 0); }
};

// Moves on by an addition, where the compiler would multiply for each entry.
DEVICE void advance(Matrix& matrix, i64 offset) { matrix.start = opaque(matrix.start + offset); }

// The warp fills its slots, padded with zeros. Slots beyond the batch repeat its last matrix.
DEVICE void load(const Batch& batch, int first, Slot* slots) {
#pragma unroll
    for (int part = 0; part < Walk::PARTS; part++) {
        const Walk walk(batch.input, part, false);
        Stored values[TEAMS][Walk::TURNS];
#pragma unroll
        for (int team = 0; team < TEAMS; team++) {
            Matrix matrix = batch.input[min(first + team, batch.count - 1)];
            advance(matrix, walk.offset);
#pragma unroll
            for (int turn = 0; turn < Walk::TURNS; turn++, advance(matrix, walk.offset_step))
                values[team][turn] = walk.is_within(turn, batch.n) ? matrix.at(0) : Stored{};
        }
#pragma unroll
        for (int turn = 0; turn < Walk::TURNS; turn++)
#pragma unroll
            for (int team = 0; team < TEAMS; team++)
                if (walk.is_within(turn, ORDER))
                    slots[team].entries[walk.index + turn * walk.index_step] = cast<Work>(values[team][turn]);
    }
}

// The warp writes the inverses of the teams whose lanes are among `good_lanes`.
DEVICE void store(const Batch& batch, int first, Slot* slots, u32 good_lanes) {
#pragma unroll
    for (int part = 0; part < Walk::PARTS; part++) {
        const Walk walk(batch.output, part, true);
#pragma unroll
        for (int team = 0; team < TEAMS; team++) {
            if (!(good_lanes >> team * GRID_LANES & 1)) continue;
            Work values[Walk::TURNS];
#pragma unroll
            for (int turn = 0; turn < Walk::TURNS; turn++)
                values[turn] = walk.is_within(turn, ORDER)
                                   ? slots[team].entries[walk.index + turn * walk.index_step]
                                   : Work{};
            Matrix matrix = batch.output[first + team];
            advance(matrix, walk.offset);
#pragma unroll
            for (int turn = 0; turn < Walk::TURNS; turn++, advance(matrix, walk.offset_step))
                if (walk.is_within(turn, batch.n)) matrix.at(0) = cast<Stored>(values[turn]);
        }
    }
}

// Puts each entry X_ji of the inverse in the place of A_ij, and tests their products on the way.
DEVICE void exchange(const Grid& grid, int n, Slot& slot, Findings& findings) {
    // A column of padding has a row of zeros to itself.
    int places[Grid::COLUMNS];
#pragma unroll
    for (int c = 0; c < Grid::COLUMNS; c++)
        places[c] = grid.column(c) < n ? slot.row_of_step[grid.column(c)] : grid.column(c);
    Real sum = 0;
    u32 largest = 0;
#pragma unroll
    for (int r = 0; r < Grid::ROWS; r++) {
        const int step = grid.step[r];
        if (step == PADDING) continue;
        const Work scale = slot.reciprocal[step];
        Work old[Grid::COLUMNS];
#pragma unroll
        for (int c = 0; c < Grid::COLUMNS; c++) old[c] = slot(places[c], step);
#pragma unroll
        for (int c = 0; c < Grid::COLUMNS; c++) {
            const Work x = multiply_add(grid.a[r][c], scale, grid.column(c) == step ? scale : Work{});
            slot(places[c], step) = x;
            sum += abs_squared(old[c] * x);
            largest = max(largest, magnitude(cast<Stored>(x)));
        }
    }
    findings.products = Lanes::reduce(sum, [](Real a, Real b) { return a + b; });
    findings.overflows = Lanes::largest(largest) >= Format<RealOf<Stored>>::INFINITE;
}

// The powers of two that bring a team's uneven rows to one size. Each lane looks after some rows.
struct Shifts {
    static constexpr int BITS = 8, ROWS = (ORDER + GRID_LANES - 1) / GRID_LANES;
    static_assert(ROWS * BITS <= 32);

    u32 packed = 0;

    // Lifts each row to the size of the largest.
    DEVICE void choose(int n, Slot& slot, RowSquares rows) {
#pragma unroll 1
        for (int row = Lanes::rank(); row < n; row += GRID_LANES) {
            double square = 0;
#pragma unroll 1
            for (int column = 0; column < n; column++) square += abs_squared(cast<Wide>(slot(row, column)));
            const int gap = exponent_of<double>(rows.largest) - exponent_of<double>(magnitude(square));
            packed |= max(gap / 2, 0) << row / GRID_LANES * BITS;
        }
    }

    // Scales the rows of the matrix, or the columns of its inverse. Returns the sum of the shifts, and sets
    // `overflows` for the caller's type.
    DEVICE int apply(int n, Slot& slot, int& overflows) const {
        int sum = 0;
        u32 largest = 0;
        __syncwarp();
#pragma unroll 1
        for (int row = Lanes::rank(); row < n; row += GRID_LANES) {
            const int shift = (packed >> row / GRID_LANES * BITS) % (1 << BITS);
            sum += shift;
#pragma unroll 1
            for (int column = 0; column < n; column++) {
                slot(row, column) = slot(row, column) * power_of_two<Real>(shift);
                largest = max(largest, magnitude(cast<Stored>(slot(row, column))));
            }
        }
        __syncwarp();
        overflows = Lanes::largest(largest) >= Format<RealOf<Stored>>::INFINITE;
        return Lanes::reduce(sum, [](int a, int b) { return a + b; });
    }
};

KERNEL __launch_bounds__(WARP, RESIDENT_BLOCKS) invert_small(const __grid_constant__ Batch batch) {
    await_earlier_kernels();
    __shared__ Slot slots[TEAMS];
    Slot& slot = slots[lane_index() / GRID_LANES];
    const int n = batch.n, first = blockIdx.x * TEAMS;
    const Limits& limits = batch.limits;
    load(batch, first, slots);
    __syncwarp();

    Grid grid;
    Findings findings = {};
    Shifts shifts;
    findings.rows = grid.load(n, slot);
    const bool is_uneven =
        !findings.is_balanced(limits, limits.spread) && findings.is_balanced(limits, limits.evened_spread);
    const bool evens = __any_sync(ALL_LANES, is_uneven);
    if (evens) {
        if (is_uneven) shifts.choose(n, slot, findings.rows);
        shifts.apply(n, slot, findings.overflows);
        findings.rows = grid.load(n, slot);
    }
    const Ledger ledger = {slot.reciprocal, slot.row_of_step};
    grid.eliminate<HAS_OUTPUT>(n, ledger);
    __syncwarp();

    if (HAS_OUTPUT) exchange(grid, n, slot, findings);
    findings.pivots = Pivots::collect<Lanes>(ledger, n);
    const int shift = evens ? shifts.apply(n, slot, findings.overflows) : 0;
    findings.pivots.exponent += shift;
    const int item = first + lane_index() / GRID_LANES;
    const int status = shift && findings.has_small_pivot(limits.evened_pivot) ? DOUBTFUL : findings.status(batch);
    const u32 good_lanes = __ballot_sync(ALL_LANES, item < batch.count && status == GOOD);
    __syncwarp();
    if (HAS_OUTPUT) store(batch, first, slots, good_lanes);
    if (item < batch.count && Lanes::rank() == 0) findings.report(batch, item, status);
}
