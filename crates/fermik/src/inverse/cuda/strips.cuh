// The working layout of a matrix, and block elimination on it with the tensor cores.
//
// A matrix is a sequence of strips, 8 units wide. A strip is a sequence of tiles of 8 rows.
// Once a panel has been eliminated, every other strip C, with pivot rows P, needs
//     U = P + L U,  then  C = (C without P) + M U.
// L holds the multipliers that pivot rows had before their turn. M holds all others, and a one at
// each pivot. Two shortcuts would ruin the residuals of an ill-conditioned matrix: merging the solve
// into M, and leaving L in M, so that a pivot row is rounded otherwise than the U that the others saw.
//
// Macros: a warp updates a chunk of at most CHUNK_TILES tiles at once. For SPILLS, see `WorkMatrix`.

constexpr int TILE = 8;
constexpr int TILE_UNITS = TILE * TILE;
constexpr int STRIP = TILE * PER_UNIT;

// The place of a unit in its tile. The shuffle frees reads by rows, by columns and by the operands
// of a product from bank conflicts.
DEVICE int place_in_tile(int row, int unit) {
    const int row_code = row / 2 + row % 2 * 4, unit_code = unit % 2 * 4 + (unit & 2) + (unit ^ unit / 4) % 2;
    return unit * TILE + (row_code ^ unit_code);
}

struct Strips {
    Unit* units;
    int strip_units;

    // The matrix that starts at this tile of this strip.
    DEVICE Strips from(int strip, int tile = 0) const {
        return {units + i64(strip) * strip_units + tile * TILE_UNITS, strip_units};
    }
    DEVICE Unit& unit(u32 row, u32 unit) const {
        return from(unit / TILE, row / TILE).units[place_in_tile(row % TILE, unit % TILE)];
    }
    DEVICE Work& operator()(u32 row, u32 column) const {
        return unit(row, column / PER_UNIT).at[column % PER_UNIT];
    }
};

// The matrix under elimination. With SPILLS, its strips from `near_count` on lie in other memory.
struct WorkMatrix {
    Strips near;
    Unit* far;
    int near_count;

    // One strip, from this tile on.
    DEVICE Strips strip(int index, int tile = 0) const {
        if (SPILLS && index >= near_count)
            return Strips{far, near.strip_units}.from(index - near_count, tile);
        return near.from(index, tile);
    }
};

DEVICE int tiles_for(int rows) { return (rows + TILE - 1) / TILE; }
// Multipliers have room for whole chunks. Their tiles beyond the matrix are read, but not used.
DEVICE int padded_tiles_for(int rows) {
    return (tiles_for(rows) + CHUNK_TILES - 1) / CHUNK_TILES * CHUNK_TILES;
}
DEVICE int strips_for(int columns) { return (columns + STRIP - 1) / STRIP; }

// A lane's share of a tile: one unit in each of two rows.
struct Tile {
    Unit rows[2];
};

// Which share of a tile a lane has.
struct Lane {
    const u32 index = phase_thread() % WARP;

    DEVICE u32 unit() const { return index / 4; }
    DEVICE u32 row(int which) const { return index % 4 * 2 + which; }

    DEVICE Tile load(Strips at) const { return {{at.unit(row(0), unit()), at.unit(row(1), unit())}}; }
    DEVICE void store(Strips at, const Tile& tile) const {
        at.unit(row(0), unit()) = tile.rows[0], at.unit(row(1), unit()) = tile.rows[1];
    }
};

// No tensor core keeps all of single precision. So single precision borrows those for double
// precision on the GPUs where they are fast, and otherwise does without.
constexpr bool HAS_FAST_DOUBLES = __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000;
template <bool WIDENED> struct Summand {
    using Type = Real;
};
template <> struct Summand<true> {
    using Type = double;
};
using SumReal = Summand<HAS_FAST_DOUBLES>::Type;

// A tile that products are added to, with its reals in the order that the tensor cores want.
struct Sum {
    SumReal parts[4];

    DEVICE Work get(int row, int column) const {
        return from_parts<Work>(parts[2 * column + row], parts[2 + row]);
    }
    DEVICE void set(int row, int column, Work value) {
        parts[2 * column + row] = real_part(value);
        if constexpr (IS_COMPLEX<Work>) parts[2 + row] = imaginary_part(value);
    }

    // The tile, without those of this lane's two rows whose bit is set in `dropped`.
    static DEVICE Sum of(const Tile& tile, u32 dropped = 0) {
        Sum sum;
#pragma unroll
        for (int i = 0; i < 2 * PER_UNIT; i++)
            sum.set(i % 2, i / 2, dropped >> i % 2 & 1 ? Work{} : tile.rows[i % 2].at[i / 2]);
        return sum;
    }

    DEVICE Tile tile() const {
        Tile tile;
#pragma unroll
        for (int i = 0; i < 2 * PER_UNIT; i++) tile.rows[i % 2].at[i / 2] = get(i % 2, i / 2);
        return tile;
    }
};

// c[t] += m[8 t..8 t + 8][8 block..8 block + 8] u. The tensor cores form the transpose, with the 16
// reals of a strip as their long side, so that a result can be the next u without leaving its lanes.
template <int TILES, class R = SumReal>
DEVICE void add_products(Lane lane, Sum (&c)[TILES], Strips m, int block, const Tile& u) {
    const int first_column = block % PER_UNIT * TILE;
    m = m.from(block / PER_UNIT);
    if constexpr (sizeof(R) == sizeof(double)) {
        const Real* reals = reinterpret_cast<const Real*>(u.rows);
        const R left[4] = {reals[0], reals[1], reals[2], reals[3]};
#pragma unroll
        for (int t = 0; t < TILES; t++) {
            Pack<Work, 2> right;
#pragma unroll
            for (int j = 0; j < 2 / PER_UNIT; j++)
                reinterpret_cast<Unit*>(&right)[j] =
                    m.from(0, t).unit(lane.index / 4, (first_column + lane.row(0)) / PER_UNIT + j);
            R(&sum)[4] = c[t].parts;
            warp_product(sum, left, {real_part(right.at[0]), real_part(right.at[1])});
            if constexpr (IS_COMPLEX<Work>)
                warp_product(sum, {-left[1], left[0], -left[3], left[2]},
                             {imaginary_part(right.at[0]), imaginary_part(right.at[1])});
        }
    } else {
#pragma unroll 1
        for (int source = 0; source < TILE / 2; source++) {
            const Tile pair = shuffle_xor(u, lane.index % 4 ^ source);
#pragma unroll
            for (int i = 0; i < 4 * TILES; i++) {
                const int t = i / 4, row = i / 2 % 2, k = i % 2;
                const Work factor = m.from(0, t)(lane.row(row), first_column + 2 * source + k);
#pragma unroll
                for (int j = 0; j < PER_UNIT; j++)
                    c[t].set(row, j, multiply_add(factor, pair.rows[k].at[j], c[t].get(row, j)));
            }
        }
    }
}

// A warp's work on one strip, for a panel of STRIPS strips.
template <int STRIPS> struct StripUpdate {
    static constexpr int BLOCKS = STRIPS * PER_UNIT;

    Lane lane;
    Strips strip;
    Ledger ledger;
    int n, first_step;
    // Where the strip lies in the panel, or negative if it is outside. A strip of the panel takes the
    // place of columns of the identity, and its content is ignored.
    int own_step;
    // Left undefined, these would hold their registers even between updates.
    Tile u[BLOCKS] = {};
    // The largest magnitude that this lane has stored.
    u32 largest;

    DEVICE StripUpdate(const WorkMatrix& matrix, const Ledger& ledger, int n, int index, int panel)
        : strip(matrix.strip(index)), ledger(ledger), n(n), first_step(panel * STRIP),
          own_step(index < panel + STRIPS ? (index - panel) * STRIP : -1), largest(0) {}

    DEVICE void load_pivot_rows() {
        if (own_step >= 0) {
#pragma unroll
            for (int i = 0; i < 2 * BLOCKS * PER_UNIT; i++) {
                const int block = i / (2 * PER_UNIT), r = i / PER_UNIT % 2, j = i % PER_UNIT;
                const bool is_one = block * TILE + lane.row(r) == own_step + lane.unit() * PER_UNIT + j;
                u[block].rows[r].at[j] = from_parts<Work>(is_one);
            }
            return;
        }
        // Any row will do for the steps beyond the last, as their multipliers are zeros.
#pragma unroll
        for (int i = 0; i < 2 * BLOCKS; i++) {
            const int step = first_step + i / 2 * TILE + lane.row(i % 2);
            u[i / 2].rows[i % 2] = strip.unit(
                ledger.row_of_step[i < 2 * (BLOCKS - PER_UNIT) ? step : min(step, n - 1)], lane.unit());
        }
    }

    // Turns a block of P into U. `triangle` starts at the block's rows of L, and holds the inverse of
    // I - L in its diagonal block.
    DEVICE void solve(int block, Strips triangle) {
        Sum sum[1] = {Sum::of(u[block])}, solved[1] = {};
#pragma unroll
        for (int earlier = 0; earlier < block; earlier++)
            add_products(lane, sum, triangle, earlier, u[earlier]);
        add_products(lane, solved, triangle, block, sum[0].tile());
        // Without an operation of its own, the change of order would be repeated at each use.
#pragma unroll
        for (SumReal& part : solved[0].parts) part += 0;
        u[block] = solved[0].tile();
    }

    // Updates up to four tiles. `old` and `multipliers` start at their rows, and `step` is the step of the
    // row with this lane's number.
    template <int TILES> DEVICE void update(int first_tile, Strips old, int step, Strips multipliers) {
        Tile tiles[TILES];
#pragma unroll
        for (int t = 0; t < TILES; t++)
            tiles[t] = lane.load(old.from(0, (first_tile + t) * TILE < n ? t : 0));
        const u32 dropped = __ballot_sync(ALL_LANES, own_step >= 0 || step >= first_step) >> lane.row(0);
        Sum c[TILES];
#pragma unroll
        for (int t = 0; t < TILES; t++) c[t] = Sum::of(tiles[t], dropped >> t * TILE);
#pragma unroll
        for (int block = 0; block < BLOCKS; block++) add_products(lane, c, multipliers, block, u[block]);
#pragma unroll
        for (int t = 0; t < TILES; t++) {
            if (t > 0 && (first_tile + t) * TILE >= n) continue;
            lane.store(strip.from(0, first_tile + t), c[t].tile());
#pragma unroll
            for (const SumReal part : c[t].parts) largest = max(largest, magnitude(Real(part)));
        }
    }
};
