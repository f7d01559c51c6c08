// The walkers' memory, as in state.rs. Macros: ELECTRONS, WIDTH, IS_COMPLEX_WALKER, STORED.

using Wide = NumberOf<IS_COMPLEX_WALKER, double>::Type;    // an entry of the inverse
using Narrow = NumberOf<IS_COMPLEX_WALKER, STORED>::Type;  // an orbital's value

constexpr int PARTS = 1 + IS_COMPLEX_WALKER;
constexpr int ROW = WIDTH / PARTS;  // numbers in a padded row
constexpr int VGL = 5, LAPLACIAN_OF_VGL = 4;

struct Record {
    double sign[2], logabsdet, kinetic_energy, residual;
    u64 accepted;
};

struct State {
    Wide (*inverse)[ELECTRONS][ROW];
    Narrow (*rows)[ELECTRONS][VGL][ROW];
    double (*positions)[ELECTRONS][3];
    u64 (*moved_at)[ELECTRONS];
    Record* records;
    Narrow (*trial_rows)[VGL][ROW];
    double (*trial_positions)[3];
    Narrow (*spare_rows)[ROW];
};
