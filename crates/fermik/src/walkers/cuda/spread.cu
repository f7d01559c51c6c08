// X -= (X U^T) Y for the rows around a range of electrons, on the f64 tensor cores; see focus.rs.
//
// A block holds 16 rows of one walker in registers, each warp some of their columns, and
// takes the moves by eights. So U and Y pass through once, straight from memory into operands; only
// the small product X U^T is shared. A complex move counts as two real ones, one for each part of x.u.
// Flops: 4 WIDTH a row and real move. Macros: WARPS, EARLY, BLOCKS.

constexpr int THREADS = WARPS * WARP;
constexpr int STRIP = 16;  // columns; a lane holds four neighbours of them, in two operands
constexpr int STRIPS = (WIDTH / STRIP + WARPS - 1) / WARPS;
constexpr int TILE_ROWS = 16, GROUP = 8;  // the rows and the real moves that an operand spans

struct Arguments {
    State state;
    u64 since;
    int inner_start, inner_count, outer_start, row_count;
};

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
DEVICE void negated_sum(double (&factors)[4]) {
    __shared__ double partial[WARPS][4][WARP], total[4][WARP];
#pragma unroll
    for (int i = 0; i < 4; i++) partial[warp_index()][i][lane_index()] = factors[i];
    __syncthreads();
    for (int i = warp_index(); i < 4; i += WARPS) {
        double sum = 0;
#pragma unroll
        for (int warp = 0; warp < WARPS; warp++) sum -= partial[warp][i][lane_index()];
        total[i][lane_index()] = sum;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 4; i++) factors[i] = total[i][lane_index()];
}

// x[strip][parity] holds the even or the odd columns of a strip.
using Tile = double[STRIPS][2][4];

template <bool STORE> DEVICE void transfer(const Arguments& job, double (*inverse)[WIDTH], int first_row, Tile& x) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int index = first_row + 8 * half + lane_index() / 4, place = job.outer_start + index;
        double* row = inverse[place < job.inner_start ? place : place + job.inner_count];
#pragma unroll
        for (int piece = 0; piece < 2 * STRIPS; piece++) {
            const int strip = piece / 2, entry = 2 * half + piece % 2;
            if (index >= job.row_count || !Operands::has(strip)) continue;
            auto& pair = reinterpret_cast<Pack<double, 2>*>(row + Operands::column(strip))[lane_index() % 4 * 2 + piece % 2];
            if (STORE) {
                pair = {{x[strip][0][entry], x[strip][1][entry]}};
            } else {
                const Pack<double, 2> loaded = pair;
                x[strip][0][entry] = loaded.at[0], x[strip][1][entry] = loaded.at[1];
            }
        }
    }
}

template <class Use> DEVICE void each_strip(Use use) {
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++) use(strip);
}

KERNEL __launch_bounds__(THREADS, BLOCKS) spread(const Arguments job) {
    extern __shared__ int list[];
    const int blocks_a_walker = (job.row_count + TILE_ROWS - 1) / TILE_ROWS;
    const i64 walker = blockIdx.x / blocks_a_walker;
    const int first_row = blockIdx.x % blocks_a_walker * TILE_ROWS;
    const auto inverse = reinterpret_cast<double(*)[WIDTH]>(job.state.inverse[walker]);
    Tile x = {};
    transfer<false>(job, inverse, first_row, x);
    const auto rows = reinterpret_cast<const STORED(*)[VGL][WIDTH]>(job.state.rows[walker]);
    const Operands operands = {inverse, rows, list, PARTS * list_moves(job, walker, list)};
    if (operands.count == 0) return;

    // With EARLY, operands are loaded a phase ahead of their use, at the price of registers.
    Values u[STRIPS];
    Sources y[STRIPS];
    if (EARLY) each_strip([&](int strip) { u[strip] = operands.values(0, strip); });
#pragma unroll 1
    for (int first = 0; first < operands.count; first += GROUP) {
        double factors[4] = {};
        if (EARLY) each_strip([&](int strip) { operands.sources(first, strip, y[strip]); });
        each_strip([&](int strip) {
            const Values v = EARLY ? u[strip] : operands.values(first, strip);
            multiply(factors, x[strip][0], v.at[0], v.at[2]);
            multiply(factors, x[strip][1], v.at[1], v.at[3]);
        });
        if (EARLY) each_strip([&](int strip) { u[strip] = operands.values(first + GROUP, strip); });
        negated_sum(factors);
        each_strip([&](int strip) {
            if (!EARLY) operands.sources(first, strip, y[strip]);
            multiply(x[strip][0], factors, y[strip][0].at[0], y[strip][1].at[0]);
            multiply(x[strip][1], factors, y[strip][0].at[1], y[strip][1].at[1]);
        });
    }
    transfer<true>(job, inverse, first_row, x);
}
