// A batch of matrices, and the verdict on each.
//
// A batch takes two passes. The first eliminates every matrix as it is, and marks as DOUBTFUL any with
// uneven rows, a small pivot or a failed test. The careful pass scales those and inverts them again,
// and only it can report a failure. In small.cu, the first pass brings merely uneven rows to one size.

// The status of an item between the passes.
constexpr int DOUBTFUL = -1;

// One of the caller's matrices.
struct Matrix {
    Stored* start;
    i64 row_stride, column_stride;

    DEVICE Stored& operator()(int row, int column) const {
        return at(row * row_stride + column * column_stride);
    }
    DEVICE Stored& at(i64 offset) const {
        // Otherwise the compiler must suppose that a listed matrix may lie in shared memory.
        __builtin_assume(__isGlobal(start + offset));
        return start[offset];
    }
    DEVICE Matrix transposed() const { return {start, column_stride, row_stride}; }
};

// `Matrices` in job.rs.
struct Matrices {
    Stored* const* list;
    Stored* first;
    i64 stride, row_stride, column_stride;

    DEVICE Matrix operator[](i64 item) const {
        return {list ? list[item] : first + item * stride, row_stride, column_stride};
    }
    // Whether neighbours in a row are nearer than neighbours in a column.
    DEVICE bool has_dense_rows() const { return abs(column_stride) <= abs(row_stride); }
};

// `Limits` in limits.rs, which explains them. All are for squares.
struct Limits {
    double products, range, spread, pivot, evened_spread, evened_pivot;
};

// `Batch` in mod.rs.
struct Batch {
    Matrices input, output;
    Stored* sign;
    double* logabsdet;
    int* status;
    Limits limits;
    int n, count;
    bool has_output, in_place, careful;

    // Whether the elimination goes on to the inverse. Only that tells whether a small pivot is zero.
    DEVICE bool inverts() const { return has_output || careful; }
};

// The step of a row that only pads the matrix, and of one that has not been a pivot yet.
constexpr int PADDING = -1, UNUSED = -2;
// The step of an unused row that is the preferred pivot of a column.
DEVICE int preferred_for(int column) { return UNUSED - 1 - column; }

// What an elimination leaves besides the matrix W. With p = row_of_step, the inverse is
//     X[k][p[j]] = W[p[k]][j] reciprocal[k].
struct Ledger {
    Work* reciprocal;
    int *row_of_step, *step_of_row;
};

// The extremes among the squared norms of the rows, as magnitudes of doubles.
struct RowSquares {
    u32 least, largest;

    static DEVICE RowSquares none() { return {~0u, 0}; }
    static DEVICE RowSquares of(double square) { return {magnitude(square), magnitude(square)}; }
    DEVICE RowSquares merge(RowSquares other) const {
        return {min(least, other.least), max(largest, other.largest)};
    }
    DEVICE double largest_square() const { return from_magnitude<double>(largest); }
};

// This thread's share of the pairs that a permutation puts out of order.
template <class Threads> DEVICE u32 inversions(const int* order, int n) {
    u32 count = 0;
    for (int index = Threads::rank(); index < n; index += Threads::THREADS)
#pragma unroll 4
        for (int earlier = 0; earlier < index; earlier++) count += order[earlier] > order[index];
    return count;
}

// The reciprocal of a determinant, as mantissa 2^exponent.
struct Pivots {
    Wide mantissa;
    int exponent;
    // The magnitude of the largest reciprocal of a pivot.
    u32 largest;

    DEVICE Pivots merge(Pivots other) const {
        const Wide product = mantissa * other.mantissa;
        const int shift = exponent_of<double>(magnitude(product));
        return {product * power_of_two<double>(-shift), exponent + other.exponent + shift,
                max(largest, other.largest)};
    }

    template <class Threads> static DEVICE Pivots collect(const Ledger& ledger, int n) {
        Pivots pivots = {from_parts<Wide>(inversions<Threads>(ledger.row_of_step, n) % 2 ? -1 : 1), 0, 0};
        for (int step = Threads::rank(); step < n; step += Threads::THREADS) {
            const Work factor = ledger.reciprocal[step];
            pivots = pivots.merge({cast<Wide>(factor), 0, magnitude(factor)});
        }
        return Threads::merge(pivots);
    }
};

// The most that |x|^2 can be, for a number of this magnitude.
DEVICE double square_bound(u32 magnitude) {
    return abs_squared(double(from_magnitude<Real>(magnitude))) * (IS_COMPLEX<Work> ? 2 : 1);
}

// What decides a matrix's status. A comparison with NaN fails, as it should.
struct Findings {
    Pivots pivots;
    RowSquares rows;
    // The sum of |A_ij X_ji|^2, or a bound on it.
    double products;
    // Whether an entry of the inverse does not fit the caller's type.
    int overflows;
    // What the search for a scaling found: a failure, or GOOD and the sum of the exponents.
    int scaling_status, scaling_exponent;

    DEVICE bool is_balanced(const Limits& limits, double spread) const {
        const double largest = rows.largest_square();
        return largest <= limits.range && largest * limits.range >= 1 &&
               largest <= spread * from_magnitude<double>(rows.least);
    }

    DEVICE bool has_small_pivot(double limit) const {
        return !(square_bound(pivots.largest) * rows.largest_square() * limit <= 1);
    }

    DEVICE int status(const Batch& batch) const {
        if (batch.n == 0) return GOOD;
        const bool small_pivot = has_small_pivot(batch.limits.pivot), regular = products <= batch.limits.products;
        if (!batch.careful) {
            const bool trusted =
                is_balanced(batch.limits, batch.limits.spread) && !small_pivot && is_finite(pivots.mantissa);
            return trusted && (!batch.has_output || regular && !overflows) ? GOOD : DOUBTFUL;
        }
        if (scaling_status != GOOD) return scaling_status;
        if (!batch.has_output && !small_pivot) return GOOD;
        if (!is_finite(products) && !small_pivot) return NOT_FINITE;
        if (!regular || !is_finite(pivots.mantissa)) return SINGULAR;
        return batch.has_output && overflows ? NOT_FINITE : GOOD;
    }

    DEVICE void report(const Batch& batch, i64 item, int status) const {
        constexpr double LN_2 = 0.6931471805599453;
        const double size =
            IS_COMPLEX<Work> ? sqrt(abs_squared(pivots.mantissa)) : abs(real_part(pivots.mantissa));
        Wide sign = from_parts<Wide>(real_part(pivots.mantissa) < 0 ? -1 : 1);
        if constexpr (IS_COMPLEX<Work>) sign = conjugate(pivots.mantissa) * reciprocal(size);
        double logabsdet = -(pivots.exponent + (batch.careful ? scaling_exponent : 0)) * LN_2 - log(size);
        if (status == SINGULAR) sign = {}, logabsdet = -from_magnitude<double>(Format<double>::INFINITE);
        if (status == NOT_FINITE) sign = not_a_number<Wide>(), logabsdet = not_a_number<double>();
        batch.sign[item] = cast<Stored>(sign);
        batch.logabsdet[item] = logabsdet;
        batch.status[item] = status;
    }
};
