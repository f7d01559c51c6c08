#include "check.h"

enum { Q = 6, N = 5, O = 2, V = N - O, PACKED = N * (N + 1) / 2, ROOTS = 2 };

static const double energies[2][N] = {{-0.9, -0.5, 0.2, 0.6, 1.1}, {-0.9, -0.5, 0.2, 0.6, 1.1}};
static double m[Q][N][N], packed[Q][PACKED], identity[N][N];

static void expect_same(const void *a, const void *b, size_t bytes) {
    for (size_t i = 0; i < bytes / sizeof(double); i++) NEAR(((double *)a)[i], ((double *)b)[i], 1e-13);
}

// VOTCA keeps [p][P][q].
static void general(fermik_context *context) {
    double votca[N][Q][N], twice[Q][Q] = {{0}}, back[Q][N][N];
    const int64_t auxiliary_first[] = {N, Q * N, 1}, auxiliary_last[] = {Q * N, 1, N};
    double *on_device = ROOM(votca), *one = PUT(identity);
    OK(fermik_transform(context, Q, N, N, N, N, one, NULL, PUT(packed), NULL, one, NULL, on_device,
                        auxiliary_first, FERMIK_PACKED));
    GET(votca, on_device);
    for (int P = 0; P < Q; P++) twice[P][P] = 2;
    OK(fermik_multiply_right(context, N, N, Q, **votca, auxiliary_last, *twice, NULL, FERMIK_HOST_ARRAYS));
    NEAR(votca[1][4][3], 2 * m[4][1][3], 1e-15);

    fermik_tensor *tensor;
    OK(fermik_tensor_create(context, Q, N, N, O, on_device, auxiliary_first, 0, NULL, 0, &tensor));
    OK(fermik_tensor_rotate(context, tensor, PUT(twice), NULL, 0));
    OK(fermik_tensor_read(context, tensor, NULL, NULL, **back, auxiliary_first, FERMIK_HOST_ARRAYS));
    expect_same(back, votca, sizeof votca);
    fermik_tensor_destroy(tensor);
}

static fermik_tensor *built(fermik_context *context) {
    fermik_tensor_builder *builder;
    fermik_tensor *tensor;
    fermik_tensor_info info;
    OK(fermik_tensor_builder_create(context, Q, N, N, O, N, PUT(identity), NULL, 0, NULL, 0, &builder));
    OK(fermik_tensor_builder_push(context, builder, 2, PUT(packed), 0));
    REFUSES(fermik_tensor_builder_push(context, builder, Q, *packed, FERMIK_HOST_ARRAYS), "announced");
    OK(fermik_tensor_builder_push(context, builder, Q - 2, packed[2], FERMIK_HOST_ARRAYS));
    OK(fermik_tensor_builder_finish(builder, &tensor));
    REFUSES(fermik_tensor_builder_push(context, builder, 0, NULL, 0), "finished");
    fermik_tensor_builder_destroy(builder);
    OK(fermik_tensor_describe(tensor, &info));
    EXPECT(info.auxiliary == Q && info.occupied == O && info.bytes == sizeof packed && info.is_resident);
    return tensor;
}

static void screening(fermik_context *context, const fermik_tensor *tensor) {
    const double omega = 0.5, *e = energies[0];
    double weights[O][V], gram[Q][Q], epsilon[Q][Q], closed, open, exchange, sum = 0;
    for (int i = 0; i < O; i++)
        for (int a = 0; a < V; a++) weights[i][a] = 4 / (e[O + a] - e[i] + omega * omega / (e[O + a] - e[i]));
    OK(fermik_weighted_gram(context, O, V, Q, &m[0][0][O], (int64_t[]){N, 1, N * N}, *weights, *gram,
                            FERMIK_HOST_ARRAYS));
    for (int P = 0; P < Q; P++) gram[P][P] += 1;
    double *out = ROOM(epsilon);
    OK(fermik_dielectric(context, tensor, NULL, e, NULL, 0, omega, out, 0));
    GET(epsilon, out);
    expect_same(epsilon, gram, sizeof gram);
    REFUSES(fermik_dielectric(context, tensor, NULL, e, (int64_t[]){0, N + 1}, 0, omega, out, 0), "window");
    OK(fermik_rpa_energy(context, tensor, NULL, e, NULL, 20, &closed));
    OK(fermik_rpa_energy(context, tensor, tensor, e, NULL, 20, &open));
    EXPECT(closed < 0 && fabs(closed - open) < 1e-12);
    OK(fermik_tensor_exchange(context, tensor, (int64_t[]){3, 4}, &exchange, FERMIK_HOST_ARRAYS));
    for (int P = 0; P < Q; P++) sum -= pow(m[P][3][0], 2) + pow(m[P][3][1], 2);
    NEAR(exchange, sum, 1e-15);
}

static int32_t stop(const char *stage, double done, void *seen) {
    *(double *)seen = done;
    return strcmp(stage, "self-energy") == 0 && done > 0;
}

static void quasi_particles(fermik_context *context, const fermik_tensor *tensor) {
    const int64_t frontier[] = {O - 1, O + 1};
    const double *e = energies[0];
    double seen = 0, z[100][2], values[2 * 100][2];
    fermik_self_energy *sigma;
    fermik_self_energy_info info;
    fermik_quasi_particle found[2];
    OK(fermik_set_progress(context, stop, &seen));
    FAILS(fermik_self_energy_create(context, tensor, NULL, e, NULL, frontier, 0, 0, &sigma),
          FERMIK_INTERRUPTED, "interrupted");
    EXPECT(!sigma && seen > 0 && seen < 1);
    OK(fermik_set_progress(context, NULL, NULL));
    OK(fermik_self_energy_create(context, tensor, NULL, e, NULL, frontier, 0, 0, &sigma));
    OK(fermik_self_energy_describe(sigma, &info));
    EXPECT(info.spins == 1 && info.first == O - 1 && info.levels == 2 && info.energies <= 100);
    OK(fermik_self_energy_values(sigma, 0, *z, *values));
    NEAR(z[0][0], (e[O - 1] + e[O]) / 2, 1e-15);
    // This shift puts the solution at z[0], where the self-energy is known.
    const double shifts[] = {z[0][0] - e[O - 1] - values[0][0], z[0][0] - e[O] - values[info.energies][0]};
    OK(fermik_quasi_particles(sigma, 0, e + O - 1, shifts, 0, found));
    for (int level = 0; level < 2; level++)
        EXPECT(found[level].is_reliable && fabs(found[level].energy - z[0][0]) < 1e-6);
    FAILS(fermik_quasi_particles(sigma, 1, e, shifts, 0, found), FERMIK_BAD_INDEX, "spin");
    fermik_self_energy_destroy(sigma);
}

static void excitations(fermik_context *context, const fermik_tensor *tensor) {
    double omega[ROOTS], x[ROOTS][O * V], y[ROOTS][O * V], ax[ROOTS][O * V], by[ROOTS][O * V];
    double diagonal[O][V], dipoles[3][O * V] = {{1}}, strengths[ROOTS], strong[Q];
    fermik_bse *bse;
    fermik_terms a, b;
    int64_t occupied, empty;
    int32_t is_built = 1;
    OK(fermik_bse_create(context, tensor, *energies, NULL, NULL, NULL, NULL, NULL, FERMIK_AUTOMATIC, &bse));
    OK(fermik_bse_describe(bse, &occupied, &empty, &is_built, NULL));
    EXPECT(occupied == O && empty == V && !is_built);
    OK(fermik_bse_solve(context, bse, FERMIK_SINGLET, ROOTS, 0, 1e-9, 0, omega, *x, *y, NULL, NULL));
    OK(fermik_bse_terms(FERMIK_SINGLET, &a, &b));
    double *out = ROOM(ax);
    OK(fermik_bse_apply(context, bse, &a, ROOTS, PUT(x), out, 0));
    GET(ax, out);
    OK(fermik_bse_apply(context, bse, &b, ROOTS, *y, *by, FERMIK_HOST_ARRAYS));
    for (int ia = 0; ia < O * V; ia++) NEAR(ax[1][ia] + by[1][ia], omega[1] * x[1][ia], 1e-8);
    OK(fermik_oscillator_strengths(ROOTS, O * V, omega, *x, *y, *dipoles, strengths));
    NEAR(strengths[1], 4.0 / 3 * omega[1] * pow(x[1][0] + y[1][0], 2), 1e-15);
    OK(fermik_bse_diagonal(context, bse, &(fermik_terms){.hqp = 1}, *diagonal, FERMIK_HOST_ARRAYS));
    NEAR(diagonal[1][2], energies[0][O + 2] - energies[0][1], 1e-15);
    REFUSES(fermik_bse_solve(context, bse, 2, ROOTS, 0, 0, 0, omega, NULL, NULL, NULL, NULL), "spin is 2");
    fermik_bse_destroy(bse);

    for (int P = 0; P < Q; P++) strong[P] = 1e3;
    OK(fermik_bse_create(context, tensor, *energies, NULL, NULL, NULL, strong, NULL, FERMIK_EXPLICIT, &bse));
    FAILS(fermik_bse_solve(context, bse, FERMIK_TRIPLET, 1, 0, 0, 0, omega, NULL, NULL, NULL, NULL),
          FERMIK_UNSOLVED, "stab");
    fermik_bse_destroy(bse);
}

static void test(fermik_context *context) {
    general(context);
    fermik_tensor *tensor = built(context);
    screening(context, tensor);
    quasi_particles(context, tensor);
    excitations(context, tensor);
    fermik_tensor_destroy(tensor);
}

int main(void) {
    for (int P = 0; P < Q; P++) {
        fill(packed[P], PACKED);
        for (int p = 0, at = 0; p < N; p++) {
            identity[p][p] = 1;
            for (int q = 0; q <= p; q++) m[P][p][q] = m[P][q][p] = packed[P][at++] *= 0.08;
        }
    }
    on_each_device(test);
}
