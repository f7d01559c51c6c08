// X -= (X U^T) Y for the rows around a range of electrons, on the f64 tensor cores; see focus.rs.
//
// A block holds TILES * 16 rows of one walker in registers, each warp some of their columns, and
// takes the moves in groups. So U and Y pass through once, straight from memory into operands; only
// the small product X U^T is shared. A complex move counts as two real ones, one for each part of x.u.
// Flops: 4 WIDTH a row and real move. Macros: WARPS, TILES, GROUP, EARLY, BLOCKS.

constexpr int THREADS = WARPS * WARP;
constexpr int STRIP = 16;  // columns; a lane holds four neighbours of them, in two operands
constexpr int STRIPS = (WIDTH / STRIP + WARPS - 1) / WARPS;
constexpr int OCTETS = GROUP / 8;  // an operand spans eight moves

struct Arguments {
    State state;
    u64 since;
    int inner_start, inner_count, outer_start, row_count;
};

using Fragment = Pack<double, 4>;
using Values = Pack<STORED, 4>;
using Sources = Pack<double, 2>[2];

// Lists the electrons that moved, in order, and returns their number.
DEVICE int list_moves(const Arguments& job, i64 walker, int* list) {
    int count = 0;
    for (int first = 0; first < job.inner_count; first += WARP) {
        const int electron = job.inner_start + first + lane_index();
        const bool moved = first + lane_index() < job.inner_count && job.state.moved_at[walker][electron] > job.since;
        const u32 votes = __ballot_sync(ALL_LANES, moved);
        if (moved && warp_index() == 0) list[count + __popc(votes & ((1u << lane_index()) - 1))] = electron;
        count += __popc(votes);
    }
    __syncthreads();
    return count;
}

// Reads this lane's operands. Moves past the last, and columns past the row, are zero.
struct Operands {
    const double (*inverse)[WIDTH];
    const STORED (*rows)[VGL][WIDTH];
    const int* list;
    int count;  // real moves

    DEVICE static int column(int strip) { return (strip * WARPS + warp_index()) * STRIP; }
    DEVICE static bool has(int strip) { return WIDTH % (WARPS * STRIP) == 0 || column(strip) < WIDTH; }

    DEVICE Values values(int first, int strip) const {
        const int source = first + lane_index() / 4;
        if (source >= count || !has(strip)) return {};
        const Values u = *reinterpret_cast<const Values*>(&rows[list[source / PARTS]][0][column(strip) + lane_index() % 4 * 4]);
        if (PARTS == 1) return u;
        return source % 2 ? Values{{u.at[1], u.at[0], u.at[3], u.at[2]}} : Values{{u.at[0], -u.at[1], u.at[2], -u.at[3]}};
    }

    DEVICE void sources(int first, int strip, Sources& y) const {
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const int source = first + lane_index() % 4 * 2 + i;
            if (PARTS == 2 && i == 1) y[1] = {{-y[0].at[1], y[0].at[0]}};
            else if (source >= count || !has(strip)) y[i] = {};
            else y[i] = *reinterpret_cast<const Pack<double, 2>*>(&inverse[list[source / PARTS]][column(strip) + lane_index() / 4 * 2]);
        }
    }
};

// A product's result, as the left operand of the next. Its inner index is then in the order of memory.
DEVICE void multiply(double (&c)[4], const double (&result)[4], double first, double second) {
    warp_product(c, {result[0], result[2], result[1], result[3]}, {first, second});
}

// Replaces each warp's partial products by minus their sum over the warps.
DEVICE void negated_sum(Fragment (&factors)[TILES][OCTETS]) {
    constexpr int EACH = TILES * OCTETS * 4;
    __shared__ double partial[WARPS][EACH][WARP], total[EACH][WARP];
#pragma unroll
    for (int i = 0; i < EACH; i++) partial[warp_index()][i][lane_index()] = factors[i / 4 / OCTETS][i / 4 % OCTETS].at[i % 4];
    __syncthreads();
    for (int i = warp_index(); i < EACH; i += WARPS) {
        double sum = 0;
#pragma unroll
        for (int warp = 0; warp < WARPS; warp++) sum -= partial[warp][i][lane_index()];
        total[i][lane_index()] = sum;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < EACH; i++) factors[i / 4 / OCTETS][i / 4 % OCTETS].at[i % 4] = total[i][lane_index()];
}

// x[tile][strip][parity] holds the even or the odd columns of a strip.
using Tiles = double[TILES][STRIPS][2][4];

template <bool STORE> DEVICE void transfer(const Arguments& job, double (*inverse)[WIDTH], int first_row, Tiles& x) {
#pragma unroll
    for (int half = 0; half < 2 * TILES; half++) {
        const int index = first_row + 8 * half + lane_index() / 4, place = job.outer_start + index;
        double* row = inverse[place < job.inner_start ? place : place + job.inner_count];
#pragma unroll
        for (int piece = 0; piece < 2 * STRIPS; piece++) {
            if (index >= job.row_count || !Operands::has(piece / 2)) continue;
            auto& pair = reinterpret_cast<Pack<double, 2>*>(row + Operands::column(piece / 2))[lane_index() % 4 * 2 + piece % 2];
            double &even = x[half / 2][piece / 2][0][half % 2 * 2 + piece % 2], &odd = x[half / 2][piece / 2][1][half % 2 * 2 + piece % 2];
            if (STORE) {
                pair = {{even, odd}};
            } else {
                const Pack<double, 2> loaded = pair;
                even = loaded.at[0], odd = loaded.at[1];
            }
        }
    }
}

KERNEL __launch_bounds__(THREADS, BLOCKS) spread(const Arguments job) {
    extern __shared__ int list[];
    const int blocks_a_walker = (job.row_count + 16 * TILES - 1) / (16 * TILES);
    const i64 walker = blockIdx.x / blocks_a_walker;
    const int first_row = blockIdx.x % blocks_a_walker * 16 * TILES;
    const auto inverse = reinterpret_cast<double(*)[WIDTH]>(job.state.inverse[walker]);
    Tiles x = {};
    transfer<false>(job, inverse, first_row, x);
    const auto rows = reinterpret_cast<const STORED(*)[VGL][WIDTH]>(job.state.rows[walker]);
    const Operands operands = {inverse, rows, list, PARTS * list_moves(job, walker, list)};
    if (operands.count == 0) return;

    // With EARLY, operands are loaded a phase ahead of their use, at the price of registers.
    Values u[OCTETS][STRIPS];
    Sources y[OCTETS][STRIPS];
    const auto each_operand = [](auto use) {
#pragma unroll
        for (int at = 0; at < OCTETS * STRIPS; at++) use(at % OCTETS, at / OCTETS);
    };
    if (EARLY) each_operand([&](int octet, int strip) { u[octet][strip] = operands.values(8 * octet, strip); });
#pragma unroll 1
    for (int first = 0; first < operands.count; first += GROUP) {
        Fragment factors[TILES][OCTETS] = {};
        if (EARLY) each_operand([&](int octet, int strip) { operands.sources(first + 8 * octet, strip, y[octet][strip]); });
        each_operand([&](int octet, int strip) {
            const Values v = EARLY ? u[octet][strip] : operands.values(first + 8 * octet, strip);
#pragma unroll
            for (int at = 0; at < 2 * TILES; at++)
                multiply(factors[at % TILES][octet].at, x[at % TILES][strip][at / TILES], v.at[at / TILES], v.at[at / TILES + 2]);
        });
        if (EARLY) each_operand([&](int octet, int strip) { u[octet][strip] = operands.values(first + GROUP + 8 * octet, strip); });
        negated_sum(factors);
        each_operand([&](int octet, int strip) {
            Sources& pair = y[octet][strip];
            if (!EARLY) operands.sources(first + 8 * octet, strip, pair);
#pragma unroll
            for (int at = 0; at < 2 * TILES; at++)
                multiply(x[at % TILES][strip][at / TILES], factors[at % TILES][octet].at, pair[0].at[at / TILES], pair[1].at[at / TILES]);
        });
    }
    transfer<true>(job, inverse, first_row, x);
}
