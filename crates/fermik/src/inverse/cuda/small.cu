// A few lanes invert a matrix in their registers. This is a first pass only.
//
// Flops: 2 n^3 for a real matrix, or n^3 for its determinant; four times that for a complex one.
// Bytes: one read and one write of the matrix, which pass through shared memory to be coalesced.
//
// Macros: LANES_EACH lanes hold a matrix of order up to ORDER, and a block is one warp.
// HAS_OUTPUT is whether the inverse is wanted.

using Lanes = Team<LANES_EACH>;
constexpr int ROWS = (ORDER + LANES_EACH - 1) / LANES_EACH, ROW_UNITS = ORDER / PER_UNIT,
              TEAMS = WARP / LANES_EACH;
using TeamRows = Rows<LANES_EACH, ROWS, ORDER>;

// A team's shared memory.
struct Slot {
    // The matrix, and then the transpose of its inverse. Rows of odd length avoid bank conflicts.
    Unit units[ORDER][ROW_UNITS | 1];
    Work reciprocal[ORDER];
    // The pivot row of the column that `Rows::invert` leaves in each place. Padding comes first.
    alignas(16) int row_of_column[ORDER];
    int step_of_row[ORDER];

    DEVICE Work& operator()(int row, int column) { return reinterpret_cast<Work*>(units[row])[column]; }
};

// Deals the entries of a matrix to the lanes of a warp, in the order of its memory.
struct Entries {
    static constexpr int TURNS = (ORDER * ORDER + WARP - 1) / WARP;
    int row, column;
    i64 offset;

    DEVICE Entries(const Matrices& matrices, int turn) {
        const int entry = turn * WARP + lane_index(), line = entry / ORDER, place = entry % ORDER;
        row = matrices.has_dense_rows() ? line : place, column = matrices.has_dense_rows() ? place : line;
        offset = row * matrices.row_stride + column * matrices.column_stride;
    }
    DEVICE bool within(int n) const { return max(row, column) < n; }
};

// The warp fills its slots, padded with zeros. Slots beyond the batch repeat its last matrix.
DEVICE void load(const Batch& batch, int first, Slot* slots) {
    Matrix matrices[TEAMS];
#pragma unroll
    for (int team = 0; team < TEAMS; team++) matrices[team] = batch.input[min(first + team, batch.count - 1)];
    Stored values[Entries::TURNS][TEAMS];
#pragma unroll
    for (int turn = 0; turn < Entries::TURNS; turn++) {
        const Entries entry(batch.input, turn);
#pragma unroll
        for (int team = 0; team < TEAMS; team++)
            values[turn][team] = entry.within(batch.n) ? matrices[team].at(entry.offset) : Stored{};
    }
#pragma unroll
    for (int turn = 0; turn < Entries::TURNS; turn++) {
        const Entries entry(batch.input, turn);
#pragma unroll
        for (int team = 0; team < TEAMS; team++)
            if (ORDER * ORDER % WARP == 0 || entry.within(ORDER))
                slots[team](entry.row, entry.column) = cast<Work>(values[turn][team]);
    }
}

// The warp writes the inverses of the teams whose lanes are among `good_lanes`.
DEVICE void store(const Batch& batch, int first, Slot* slots, u32 good_lanes) {
    Matrix matrices[TEAMS];
#pragma unroll
    for (int team = 0; team < TEAMS; team++)
        matrices[team] = batch.output[min(first + team, batch.count - 1)];
#pragma unroll 4
    for (int turn = 0; turn < Entries::TURNS; turn++) {
        const Entries entry(batch.output, turn);
        if (!entry.within(batch.n)) continue;
        Work values[TEAMS];
#pragma unroll
        for (int team = 0; team < TEAMS; team++) values[team] = slots[team](entry.column, entry.row);
#pragma unroll
        for (int team = 0; team < TEAMS; team++)
            if (good_lanes >> team * LANES_EACH & 1)
                matrices[team].at(entry.offset) = cast<Stored>(values[team]);
    }
}

// Puts each entry X_ji of the inverse in the place of A_ij, and tests their products on the way.
DEVICE void exchange(TeamRows& rows, int n, Slot& slot, Findings& findings) {
    constexpr int BUNCH = ORDER % 4 == 0 ? 4 : 2;
    Real sum = 0;
    u32 largest = 0;
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        if (rows.step[r] == PADDING) continue;
        const Work scale = slot.reciprocal[rows.step[r]];
#pragma unroll
        for (int first = 0; first < ORDER; first += BUNCH) {
            // Padding has rows of zeros to itself, so that no column needs a test.
            const Pack<int, BUNCH> places = reinterpret_cast<Pack<int, BUNCH>&>(slot.row_of_column[first]);
            Work entries[BUNCH];
#pragma unroll
            for (int j = 0; j < BUNCH; j++) entries[j] = slot(places.at[j], rows.step[r]);
#pragma unroll
            for (int j = 0; j < BUNCH; j++) {
                const Work x = rows.at(r, first + j) * scale;
                sum += abs_squared(entries[j] * x);
                largest = max(largest, magnitude(cast<Stored>(x)));
                slot(places.at[j], rows.step[r]) = x;
            }
        }
    }
    findings.products = Lanes::reduce(sum, [](Real a, Real b) { return a + b; });
    findings.overflows = Lanes::largest(largest) >= Format<RealOf<Stored>>::INFINITE;
}

KERNEL __launch_bounds__(WARP) invert_small(const __grid_constant__ Batch batch) {
    __shared__ Slot slots[TEAMS];
    Slot& slot = slots[lane_index() / LANES_EACH];
    const int n = batch.n, first = blockIdx.x * TEAMS;
    load(batch, first, slots);
    __syncwarp();

    TeamRows rows;
    RowSquares squares = RowSquares::none();
    rows.each([&](int r, int row) {
        Real square = 0;
#pragma unroll
        for (int u = 0; u < ROW_UNITS; u++) rows.units[r][u] = slot.units[min(row, ORDER - 1)][u];
#pragma unroll
        for (int j = 0; j < ORDER; j++) square += abs_squared(rows.at(r, j));
        if (row < n) squares = squares.merge(RowSquares::of(square));
        rows.step[r] = row < n ? UNUSED : PADDING;
        if (row < ORDER) slot.row_of_column[row] = min(n + row, ORDER - 1);
    });
    __syncwarp();
    const Ledger ledger = {slot.reciprocal, slot.row_of_column + (ORDER - n), slot.step_of_row};
    if (HAS_OUTPUT) rows.invert(n, ledger);
    else rows.factor(0, n, ledger);
    __syncwarp();

    Findings findings = {};
    if (HAS_OUTPUT) exchange(rows, n, slot, findings);
    findings.rows = Lanes::merge(squares);
    findings.pivots = Pivots::collect<Lanes>(ledger, n);
    const int item = first + lane_index() / LANES_EACH, status = findings.status(batch);
    const u32 good_lanes = __ballot_sync(ALL_LANES, item < batch.count && status == GOOD);
    __syncwarp();
    if (HAS_OUTPUT) store(batch, first, slots, good_lanes);
    if (item < batch.count && Lanes::rank() == 0) findings.report(batch, item, status);
}
