// Matrices too large for shared memory, in scratch memory, with a kernel for each stage:
//     load; for each panel, eliminate it and update the rest; check; store.
//
// Flops: 2 n^3 for a real matrix, or n^3 for its determinant; four times that for a complex one.
// Bytes: a read and a write of the matrix for the load, the store and each panel.
//
// Macros: a panel has at most MAX_STRIPS strips.

constexpr int TRIANGLE_TILES = MAX_STRIPS * PER_UNIT;

// `Stage` in large.rs.
struct Stage {
    Batch batch;
    // Whether the first pass left anything to the careful one.
    int* any_doubtful;
    // Each item has `item_bytes`: its matrix, its factors, and at this offset its notes.
    char* scratch;
    i64 item_bytes, notes_offset;
    // The number of tasks for each item.
    int parts;
    // The strips of the panel.
    int begin, end;
    // So many blocks share the rows of a strip in an update. If they are several, its pivot rows are in `kept`.
    int slices;
    Tile* kept;

    DEVICE Item item(int index) const {
        char* start = scratch + index * item_bytes;
        const Strips strips = {reinterpret_cast<Unit*>(start), tiles_for(batch.n) * TILE_UNITS};
        return Item(batch, index, {strips}, start + notes_offset);
    }

    // The panel's triangle, as `StripUpdate::solve` needs it, and below that its multipliers.
    DEVICE Strips factors(const Item& item) const {
        const int tiles = TRIANGLE_TILES + padded_tiles_for(item.n);
        return {item.work.near.from(strips_for(item.n)).units, tiles * TILE_UNITS};
    }

    DEVICE bool is_idle() const { return batch.careful && !*any_doubtful; }
    DEVICE bool is_due(const Item& item) const { return !batch.careful || item.summary->is_doubtful; }

    // Calls `task(item, part)` for this block's share of the pass.
    template <class Task> DEVICE void each_task(Task task) const {
        if (is_idle()) return;
#pragma unroll 1
        for (int index = blockIdx.x; index < batch.count * parts; index += gridDim.x) {
            const Item due = item(index / parts);
            if (is_due(due)) task(due, index % parts);
        }
    }
};
