// Generated from crates/fermik-c/src by `cargo run --release -p fermik-generate`.
// Arrays are row-major and lie on the context's device, unless a call says otherwise. Strides count
// elements, and indices start at 0. On a GPU a call only queues its work, unless it says that it waits.
// See docs/c.md.

#ifndef FERMIK_H
#define FERMIK_H

#include <stdint.h>

// The device number of the host. GPUs have their CUDA ordinals, from 0.
#define FERMIK_CPU -1

// The Bethe-Salpeter operator of a closed shell, for both spins. One thread uses it at a time.
typedef struct fermik_bse fermik_bse;

// A device with its stream, threads and scratch memory. Keep one for each calling thread.
typedef struct fermik_context fermik_context;

// A lattice cut into aggregates, and those into chiral blocks. It is on the host, and threads may share it.
typedef struct fermik_geometry fermik_geometry;

// Bloch orbitals tabulated as B-splines on one device. They are immutable, so threads may share them.
typedef struct fermik_orbitals fermik_orbitals;

// V, the thin QR factor of some vectors in every chiral block. Threads may share it, except while it is
// rebuilt.
typedef struct fermik_prolongator fermik_prolongator;

// Processes that work together. One thread at a time may use them and the handles made with them.
typedef struct fermik_ranks fermik_ranks;

// The diagonal of the G0W0 correlation self-energy on the imaginary axis, for each spin, on the host.
typedef struct fermik_self_energy fermik_self_energy;

// Devices and ranks among which tensors are divided.
typedef struct fermik_team fermik_team;

// `M[P, p, q]`, symmetric in the orbitals p and q. Threads may share it, except while it is rotated.
typedef struct fermik_tensor fermik_tensor;

// A tensor whose integrals are still arriving.
typedef struct fermik_tensor_builder fermik_tensor_builder;

// A batch of Slater determinants of the same n orbitals, on their device. One thread uses it at a time.
//
// Its calls take `FERMIK_F64` as `scalar`, or `FERMIK_COMPLEX_F64` if the orbitals are complex.
typedef struct fermik_walkers fermik_walkers;

// What a call returns, and what an array of statuses holds. The numbers never change.
typedef int32_t fermik_code;

// An address that is passed on and not followed. In Fortran it is a `type(c_ptr)`.
typedef void *fermik_address;

// Hears that the part `done`, from 0 to 1, of a `stage` has finished. It returns 0 to go on, or else the
// call ends with `FERMIK_INTERRUPTED`. It runs on the calling thread, and must not use the call's handles.
typedef int32_t (*fermik_progress)(const char *stage, double done, fermik_address data);

// A sum of options; 0 gives the defaults. Each call names those that it takes.
typedef int32_t fermik_flags;

// How the two direct terms are applied.
typedef int32_t fermik_route;

// The multiplicity of an excitation.
typedef int32_t fermik_spin;

// The factors of a combination of terms, in which W is M screened.
typedef struct fermik_terms {
  // Of `Hqp[ia, jb] = delta[i, j] H[a, b] - delta[a, b] H[i, j]`.
  double hqp;
  // Of `Kx[ia, jb] = sum of M[P, i, a] M[P, j, b]`.
  double exchange;
  // Of `Kd[ia, jb] = sum of W[P, i, j] M[P, a, b]`.
  double direct;
  // Of `K2[ia, jb] = sum of W[P, i, b] M[P, j, a]`.
  double second_direct;
} fermik_terms;

// The size of a self-energy.
typedef struct fermik_self_energy_info {
  // 1 or 2.
  int64_t spins;
  // The orbital of the first level.
  int64_t first;
  // The number of levels.
  int64_t levels;
  // The number of energies z at which it is known.
  int64_t energies;
  // The number of frequencies at which the screened interaction was computed.
  int64_t frequencies;
} fermik_self_energy_info;

// One solution of the quasi-particle equation.
typedef struct fermik_quasi_particle {
  // In hartree.
  double energy;
  // The spectral weight Z.
  double weight;
  // How far the energy moves when other points are continued; infinite if there was no solution.
  double uncertainty;
  // 1 if the uncertainty is below 1e-3 hartree and the weight between 0.3 and 1, else 0.
  int32_t is_reliable;
} fermik_quasi_particle;

// The size and the place of a tensor.
typedef struct fermik_tensor_info {
  // The auxiliary functions P.
  int64_t auxiliary;
  // The orbitals.
  int64_t orbitals;
  // The occupied ones.
  int64_t occupied;
  // Pairs whose orbitals both lie from this one on are left out.
  int64_t last;
  // The memory that it takes on this rank.
  int64_t bytes;
  // The device that works on it.
  int32_t device;
  // 1 if it lies on that device, and 0 if it streams from the host.
  int32_t is_resident;
} fermik_tensor_info;

// The type of the numbers behind a `void *`, or in a table.
typedef int32_t fermik_type;

// Lattice fields where they lie: an array (count, halves, sites / halves, components) with any strides.
// Start from `fermik_fields_site_major` or `fermik_fields_float2`, and change what differs.
typedef struct fermik_fields {
  // The vectors, or right-hand sides.
  int64_t count;
  // 2 if the second half of the sites has a stride of its own, or else 1.
  int64_t halves;
  // The sites of one field.
  int64_t sites;
  // The complex numbers at a site: spins times colours, the colour being faster.
  int64_t components;
  // The complex numbers from one field, half, site and component to the next.
  int64_t strides[4];
  // The first field.
  void *data;
  // NULL, or a list on the host with the address of each field, which replaces `data` and `strides[0]`.
  void *const *list;
  // NULL, or for 16-bit vectors the factor of each site: (count, halves, sites / halves).
  const float *factors;
  // NULL, or a list on the host with the address of each field's factors, which replaces `factors`.
  const float *const *factor_list;
  // The factors from one field, half and site to the next.
  int64_t factor_strides[3];
  // `FERMIK_COMPLEX_F64`, `FERMIK_COMPLEX_F32`, or `FERMIK_I16` for pairs of `int16_t`.
  fermik_type scalar;
} fermik_fields;

// The size and the place of a prolongator.
typedef struct fermik_prolongator_info {
  // The vectors.
  int64_t count;
  // The value for which a 16-bit V holds 32767. It is 1 for other storage.
  double scale;
  // The precision of V. Fine and coarse fields have the same, or `FERMIK_COMPLEX_F32` for `FERMIK_I16`.
  fermik_type storage;
  // The device that holds V.
  int32_t device;
} fermik_prolongator_info;

// The sizes of a geometry.
typedef struct fermik_geometry_info {
  // The fine sites.
  int64_t sites;
  // The even ones among them.
  int64_t even_sites;
  // The complex numbers at a fine site.
  int64_t components;
  // The aggregates.
  int64_t coarse_sites;
  // The blocks of an aggregate. A coarse site has so many components for each vector.
  int64_t chiralities;
  // The rows of a block, which are the most vectors that it can take.
  int64_t rows;
} fermik_geometry_info;

// The sites that a fine field holds.
typedef int32_t fermik_parity;

// How the sites of a lattice are numbered. The coarse lattice follows the fine one.
typedef int32_t fermik_site_order;

// Which orbitals to take from a file, and how to tabulate them. Start from `fermik_read_defaults()`.
typedef struct fermik_read_options {
  // The number of orbitals. Default: -1, for the file's electrons of this spin in the supercell.
  int64_t count;
  // The number of the supercell's twist, or -1 for `twist_vector`. Default: 0.
  int64_t twist;
  // The twist in the supercell's reciprocal vectors.
  double twist_vector[3];
  // Scales the grid; 1 is twice as fine as the plane waves need. Default: 1.
  double meshfactor;
  // The row-major matrix that makes the supercell. Default: the identity.
  int32_t tile[9];
  // 0 for up, 1 for down. Default: 0.
  int32_t spin;
  // Whether the orbitals are complex. Default: 0.
  int32_t is_complex;
  // `FERMIK_F32`, which is the default, `FERMIK_F64` or `FERMIK_I16`.
  fermik_type table;
} fermik_read_options;

// What a set of orbitals is.
typedef struct fermik_orbitals_info {
  // The number of orbitals, n.
  int64_t count;
  // The grid points along each vector of the primitive cell.
  int64_t grid[3];
  // The memory that the table takes.
  int64_t table_bytes;
  // The vectors of the primitive cell in bohr, one after another.
  double lattice[9];
  // The exact kinetic energy of their determinant in hartree, or NaN if it is not known.
  double kinetic_energy;
  // The row-major matrix that makes the supercell.
  int32_t tile[9];
  // 1 if the orbitals are complex, else 0.
  int32_t is_complex;
  // The type of the coefficients.
  fermik_type table;
  // The device that holds the table.
  int32_t device;
} fermik_orbitals_info;

// Replaces `count` values on the host by their sums over the ranks, with the same bits on all, as
// `MPI_Allreduce` does in place. It returns 0 for success.
typedef int32_t (*fermik_sum)(double *values, int32_t count, fermik_address data);

// Overwrites `count` bytes on the host with those of the rank `root`, as `MPI_Bcast` does. It returns 0 for
// success.
typedef int32_t (*fermik_broadcast)(void *bytes, int32_t count, int32_t root, fermik_address data);

// A communicator. Its callbacks run on the thread that called fermik.
typedef struct fermik_collective {
  // This process's number, from 0.
  int32_t rank;
  // The number of processes.
  int32_t size;
  // The sum.
  fermik_sum sum;
  // The broadcast.
  fermik_broadcast broadcast;
  // What the callbacks get. It must last as long as any handle that was made with these ranks.
  fermik_address data;
} fermik_collective;

// Totals of updates. Calls that give only ratios are not counted.
typedef struct fermik_counts {
  // Matrices that were updated.
  int64_t updates;
  // Matrices that were left as they were, because their update failed.
  int64_t refusals;
  // Updates that were cut in halves, which only the QMCkl layer does.
  int64_t splits;
} fermik_counts;

// The size and the counters of a batch of walkers.
typedef struct fermik_walkers_info {
  // The number of walkers.
  int64_t count;
  // The electrons of each, n.
  int64_t electrons;
  // The sweeps so far, on which the next random numbers depend.
  int64_t sweeps;
  // How many inverses the residual probe has had computed afresh.
  int64_t refreshes;
  // The memory that the walkers take.
  int64_t bytes;
  // 1 if the orbitals are complex, else 0.
  int32_t is_complex;
  // The device that holds the walkers.
  int32_t device;
} fermik_walkers_info;

// Success.
#define FERMIK_OK 0

// A matrix is singular to working precision.
#define FERMIK_SINGULAR 1

// An input holds NaN or infinity, or a result does not fit its type.
#define FERMIK_NOT_FINITE 2

// An index is out of range, or repeated where it must not be.
#define FERMIK_BAD_INDEX 3

// An argument has a value that the call cannot take. Nothing was changed.
#define FERMIK_BAD_ARGUMENT 101

// A file is missing, damaged or of the wrong kind.
#define FERMIK_BAD_FILE 102

// The work does not fit in the device's memory.
#define FERMIK_OUT_OF_MEMORY 103

// The GPU is absent, or its driver, its compiler or a communicator reported a failure.
#define FERMIK_DEVICE_ERROR 104

// A bug in fermik. Destroy the handles that the call was given.
#define FERMIK_INTERNAL_ERROR 105

// An iteration did not converge, or its problem has no solution of the kind asked for.
#define FERMIK_UNSOLVED 106

// The progress callback asked to stop. The handles stay usable.
#define FERMIK_INTERRUPTED 107

// A multigrid vector is zero in a block, or depends on the earlier ones. See `fermik_dependent_vector`.
#define FERMIK_DEPENDENT 108

// The call has failed on another rank. The message names that rank, and repeats its own.
#define FERMIK_RANK_FAILED 109

// `float`
#define FERMIK_F32 1

// `double`
#define FERMIK_F64 2

// A pair of `float`: the real and the imaginary part.
#define FERMIK_COMPLEX_F32 3

// A pair of `double`: the real and the imaginary part.
#define FERMIK_COMPLEX_F64 4

// Scaled 16-bit integers, for tables and multigrid vectors only.
#define FERMIK_I16 5

// Do not wait for a GPU, and report failed items only in `status`, which must then be given.
#define FERMIK_NO_CHECK 1

// The arrays are on the host, although the context may be a GPU's. The call waits.
#define FERMIK_HOST_ARRAYS 2

// Write the transpose of the inverse, without conjugation.
#define FERMIK_TRANSPOSE 4

// Compute single precision in single, not in double.
#define FERMIK_NO_WIDEN 8

// Make real orbitals.
#define FERMIK_REAL_ORBITALS 16

// Make complex orbitals.
#define FERMIK_COMPLEX_ORBITALS 32

// Give the ratio of determinants, and leave the inverse as it is.
#define FERMIK_RATIO_ONLY 64

// The indices or labels of an update count from 1.
#define FERMIK_ONE_BASED 128

// The slices are symmetric, and given as their lower triangles, row by row.
#define FERMIK_PACKED 256

// The exchange term counts twice.
#define FERMIK_SINGLET 1

// There is no exchange term.
#define FERMIK_TRIPLET 3

// Each is built once that saves work, if it fits in the tensor's memory budget.
#define FERMIK_AUTOMATIC 0

// From the tensor, at every call.
#define FERMIK_FACTORISED 1

// From a matrix that is built at the first use. It is an error if that does not fit.
#define FERMIK_EXPLICIT 2

// All sites.
#define FERMIK_BOTH_PARITIES -1

// Those whose coordinates have an even sum.
#define FERMIK_EVEN 0

// The others.
#define FERMIK_ODD 1

// Row-major: the last axis is fastest.
#define FERMIK_LEXICOGRAPHIC 0

// The sites whose coordinates have an even sum, in row-major order, and then the others, as in QUDA.
#define FERMIK_EVEN_ODD 1

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// One line on the calling thread's latest failure, valid until its next one. A success leaves it.
const char *fermik_message(void);

// Where the calling thread's latest `FERMIK_DEPENDENT` arose, or -1: the first such block, by coarse site and
// then by chirality, and the first such vector in it. Each may be NULL.
void fermik_dependent_vector(int64_t *block, int64_t *column);

// The library's version, such as "0.1.0".
const char *fermik_version(void);

// The number of GPUs; 0 without a driver.
int32_t fermik_gpu_count(void);

// Makes a context with one thread, on `FERMIK_CPU` or on the GPU of that number.
fermik_code fermik_context_create(int32_t device, struct fermik_context **out);

// Ends a context, and frees what `fermik_allocate` gave through it. NULL is allowed.
void fermik_context_destroy(struct fermik_context *context);

// The context's device number, host threads and free bytes on its device. Each may be NULL.
fermik_code fermik_context_describe(const struct fermik_context *context,
                                    int32_t *device,
                                    int64_t *threads,
                                    int64_t *free_bytes);

// Sets the number of host threads; 0 means `OMP_NUM_THREADS`, or else all cores. No result depends on it.
fermik_code fermik_set_num_threads(struct fermik_context *context, int64_t count);

// Sets whether a GPU times a few launches for each new shape, and remembers the quickest. It starts on,
// unless the variable `FERMIK_TUNE` is 0.
fermik_code fermik_set_tuning(struct fermik_context *context, int32_t is_on);

// Queues later calls on a `cudaStream_t` or `CUstream` of the GPU's primary context, after the earlier
// ones. NULL is the default stream. The stream must live until it has been replaced or the context ends.
fermik_code fermik_set_stream(struct fermik_context *context, fermik_address stream);

// Sets the callback of the context's long GW and BSE calls, which gets `data`. NULL removes it.
fermik_code fermik_set_progress(struct fermik_context *context,
                                fermik_progress callback,
                                fermik_address data);

// Waits until the context's work has finished.
fermik_code fermik_synchronize(const struct fermik_context *context);

// Gives zeroed memory on the context's device, aligned to 64 bytes. It belongs to the context.
fermik_code fermik_allocate(struct fermik_context *context, int64_t bytes, fermik_address *out);

// Frees what `fermik_allocate` gave through this context, once no stream uses it. NULL is allowed.
fermik_code fermik_free(struct fermik_context *context, fermik_address memory);

// Copies from the host to the context's device, and waits.
fermik_code fermik_copy_to_device(const struct fermik_context *context,
                                  fermik_address to,
                                  const void *from,
                                  int64_t bytes);

// Copies from the context's device to the host, and waits.
fermik_code fermik_copy_to_host(const struct fermik_context *context,
                                void *to,
                                fermik_address from,
                                int64_t bytes);

// Queues a copy within the context's device.
fermik_code fermik_copy(const struct fermik_context *context,
                        fermik_address to,
                        fermik_address from,
                        int64_t bytes);

// `out[P] = left slices[P] right`, for shapes (l, n), (count, n, m), (m, r) and (count, l, r).
//
// Each list of strides is on the host, with one for each axis, or NULL for row-major order. With
// `FERMIK_PACKED`, `slices` is (count, n (n + 1) / 2). With `FERMIK_HOST_ARRAYS`, as in every GW and BSE
// call that has flags, the arrays are on the host and pass through a GPU in blocks.
fermik_code fermik_transform(struct fermik_context *context,
                             int64_t count,
                             int64_t l,
                             int64_t n,
                             int64_t m,
                             int64_t r,
                             const double *left,
                             const int64_t *left_strides,
                             const double *slices,
                             const int64_t *slices_strides,
                             const double *right,
                             const int64_t *right_strides,
                             double *out,
                             const int64_t *out_strides,
                             fermik_flags flags);

// `a = a right` in place, for shapes (items, rows, auxiliary) and (auxiliary, auxiliary), with strides
// as in `fermik_transform`. An upper triangular `right` takes half the work.
fermik_code fermik_multiply_right(struct fermik_context *context,
                                  int64_t items,
                                  int64_t rows,
                                  int64_t auxiliary,
                                  double *a,
                                  const int64_t *a_strides,
                                  const double *right,
                                  const int64_t *right_strides,
                                  fermik_flags flags);

// `out = sum of a^T diag(weights) a`, for `a` (items, rows, auxiliary) with strides as in
// `fermik_transform`, `weights` (items, rows) of either sign, and `out` (auxiliary, auxiliary).
fermik_code fermik_weighted_gram(struct fermik_context *context,
                                 int64_t items,
                                 int64_t rows,
                                 int64_t auxiliary,
                                 const double *a,
                                 const int64_t *a_strides,
                                 const double *weights,
                                 double *out,
                                 fermik_flags flags);

// The operator for the quasi-particle `energies` of all orbitals. Its arrays are on the host, and NULL
// gives the default in brackets.
//
// `window` is the range of the pairs' orbitals [all below `last`], and `screening_window` that of the
// orbitals that screen [all], with `screening_energies` [`energies`]. `screening` (auxiliary) holds w for
// `W[P] = w[P] M[P]` [the inverse dielectric matrix]. `hamiltonian` (orbitals, orbitals) is the symmetric H
// [`energies` on the diagonal].
fermik_code fermik_bse_create(struct fermik_context *context,
                              const struct fermik_tensor *tensor,
                              const double *energies,
                              const int64_t *window,
                              const int64_t *screening_window,
                              const double *screening_energies,
                              const double *screening,
                              const double *hamiltonian,
                              fermik_route route,
                              struct fermik_bse **out);

// Ends an operator. NULL is allowed.
void fermik_bse_destroy(struct fermik_bse *bse);

// The numbers o and v of occupied and empty orbitals in the window, and whether Kd and K2 have been
// built as matrices, as 1 or 0. Each may be NULL.
fermik_code fermik_bse_describe(const struct fermik_bse *bse,
                                int64_t *occupied,
                                int64_t *empty,
                                int32_t *direct_built,
                                int32_t *second_direct_built);

// The terms of A = Hqp + k Kx - Kd and B = k Kx - K2, where k is 2 for singlets and 0 for triplets. Each
// may be NULL.
fermik_code fermik_bse_terms(fermik_spin spin, struct fermik_terms *a, struct fermik_terms *b);

// The product `out` (count, o, v) of a combination of terms with the vectors `x`, of that shape.
fermik_code fermik_bse_apply(struct fermik_context *context,
                             struct fermik_bse *bse,
                             const struct fermik_terms *terms,
                             int64_t count,
                             const double *x,
                             double *out,
                             fermik_flags flags);

// The diagonal `out` (o, v) of a combination of terms.
fermik_code fermik_bse_diagonal(struct fermik_context *context,
                                struct fermik_bse *bse,
                                const struct fermik_terms *terms,
                                double *out,
                                fermik_flags flags);

// The lowest `roots` excitations; unless `tda` is 0, in the Tamm-Dancoff approximation. Their residual
// norms end below `tolerance` within `max_iterations`; zeros give 1e-6 and 200. If not, or if the reference
// is unstable, it returns `FERMIK_UNSOLVED`.
//
// The results are on the host: `energies` (roots), and unless they are NULL, `x` and `y` (roots, o, v) with
// |x|^2 - |y|^2 = 1, `residuals` (roots) and `iterations`.
fermik_code fermik_bse_solve(struct fermik_context *context,
                             struct fermik_bse *bse,
                             fermik_spin spin,
                             int64_t roots,
                             int32_t tda,
                             double tolerance,
                             int64_t max_iterations,
                             double *energies,
                             double *x,
                             double *y,
                             double *residuals,
                             int64_t *iterations);

// The oscillator `strengths` (roots) of singlets, from their `energies`, `x` and `y` (roots, pairs), and the
// `dipoles` (3, pairs) in bohr, where pairs is o v. All are on the host.
// Each is 4/3 of its energy, times the squared norm of `dipoles (x + y)`.
fermik_code fermik_oscillator_strengths(int64_t roots,
                                        int64_t pairs,
                                        const double *energies,
                                        const double *x,
                                        const double *y,
                                        const double *dipoles,
                                        double *strengths);

// The real part of the dielectric matrix `out` (auxiliary, auxiliary), at a complex frequency in hartree.
// Off the imaginary axis, its poles are broadened by 1e-4.
//
// It is `eps[P, P'] = delta[P, P'] + sum of d[i, a] M[P, i, a] M[P', i, a]`. At the frequency i w, a pair with
// the gap g has d = 4 g / (g^2 + w^2), or half that with two spins.
//
// `beta` is the tensor of the second spin, or NULL for a closed shell. `energies` (spins, orbitals) is on
// the host. `window` is the range of orbitals that screen; NULL gives all.
fermik_code fermik_dielectric(struct fermik_context *context,
                              const struct fermik_tensor *tensor,
                              const struct fermik_tensor *beta,
                              const double *energies,
                              const int64_t *window,
                              double real_part,
                              double imaginary_part,
                              double *out,
                              fermik_flags flags);

// The RPA correlation energy on a grid of `points` frequencies, such as 40. See `fermik_dielectric`.
// It is the integral of `ln det eps(i w) - trace(eps(i w) - 1)` over w > 0, divided by 2 pi.
fermik_code fermik_rpa_energy(struct fermik_context *context,
                              const struct fermik_tensor *tensor,
                              const struct fermik_tensor *beta,
                              const double *energies,
                              const int64_t *window,
                              int64_t points,
                              double *energy);

// The self-energy of a range of `levels`; NULL gives the window's, below the tensor's `last`. See
// `fermik_dielectric`. The integral has `points` frequencies, between which the screened interaction is
// interpolated to a relative `tolerance`. Zeros give 100 and 1e-11.
fermik_code fermik_self_energy_create(struct fermik_context *context,
                                      const struct fermik_tensor *tensor,
                                      const struct fermik_tensor *beta,
                                      const double *energies,
                                      const int64_t *window,
                                      const int64_t *levels,
                                      int64_t points,
                                      double tolerance,
                                      struct fermik_self_energy **out);

// Ends a self-energy. NULL is allowed.
void fermik_self_energy_destroy(struct fermik_self_energy *sigma);

// Fills `info`.
fermik_code fermik_self_energy_describe(const struct fermik_self_energy *sigma,
                                        struct fermik_self_energy_info *info);

// Copies `z` (energies, 2) and the `values` (levels, energies, 2) of spin 0 or 1 to the host, as real and
// imaginary parts.
fermik_code fermik_self_energy_values(const struct fermik_self_energy *sigma,
                                      int64_t spin,
                                      double *z,
                                      double *values);

// Solves `E = e + shift + Re sigma(E)` for each level of spin 0 or 1. The mean-field `energies` e, the
// `shifts` (exchange self-energy less vxc) and `out` have one entry a level, on the host. Unless
// `linearized` is 0, it takes one Newton step from e.
fermik_code fermik_quasi_particles(const struct fermik_self_energy *sigma,
                                   int64_t spin,
                                   const double *energies,
                                   const double *shifts,
                                   int32_t linearized,
                                   struct fermik_quasi_particle *out);

// Copies `m` (auxiliary, last, orbitals), with strides as in `fermik_transform`, and waits.
//
// Quasi-particle levels and the BSE window must lie below `last`; screening may use all orbitals.
// `memory` is the device's bytes for the tensor and the work on it, or 0 for 80% of what is free. A tensor
// that needs over three quarters of them streams through the GPU from the host.
//
// A `team` divides the tensor; NULL leaves it on the context. Each of its ranks gives the whole input, makes
// every call on the tensor, and gets the whole result.
fermik_code fermik_tensor_create(struct fermik_context *context,
                                 int64_t auxiliary,
                                 int64_t last,
                                 int64_t orbitals,
                                 int64_t occupied,
                                 const double *m,
                                 const int64_t *strides,
                                 int64_t memory,
                                 const struct fermik_team *team,
                                 fermik_flags flags,
                                 struct fermik_tensor **out);

// Starts the tensor `C^T T[P] C` for `coefficients` C (atomic, orbitals), with strides as in
// `fermik_transform`. See `fermik_tensor_create` for the rest.
fermik_code fermik_tensor_builder_create(struct fermik_context *context,
                                         int64_t auxiliary,
                                         int64_t last,
                                         int64_t orbitals,
                                         int64_t occupied,
                                         int64_t atomic,
                                         const double *coefficients,
                                         const int64_t *strides,
                                         int64_t memory,
                                         const struct fermik_team *team,
                                         fermik_flags flags,
                                         struct fermik_tensor_builder **out);

// Adds the next `integrals` T (count, atomic (atomic + 1) / 2): lower triangles, row by row. They may be
// all at once. It waits. After an error, none of them counts.
fermik_code fermik_tensor_builder_push(struct fermik_context *context,
                                       struct fermik_tensor_builder *builder,
                                       int64_t count,
                                       const double *integrals,
                                       fermik_flags flags);

// Gives the tensor, or fails if rows are missing. Either way, the builder can then only be destroyed.
fermik_code fermik_tensor_builder_finish(struct fermik_tensor_builder *builder, struct fermik_tensor **out);

// Ends a builder. NULL is allowed.
void fermik_tensor_builder_destroy(struct fermik_tensor_builder *builder);

// Ends a tensor. Operators that were made from it stay valid. NULL is allowed.
void fermik_tensor_destroy(struct fermik_tensor *tensor);

// Fills `info`.
fermik_code fermik_tensor_describe(const struct fermik_tensor *tensor, struct fermik_tensor_info *info);

// Writes `M[:, first, second]` to `out`, with strides as in `fermik_transform`. A range of orbitals is
// `{start, stop}` on the host, here and elsewhere; NULL gives all that the tensor holds.
fermik_code fermik_tensor_read(struct fermik_context *context,
                               const struct fermik_tensor *tensor,
                               const int64_t *first,
                               const int64_t *second,
                               double *out,
                               const int64_t *strides,
                               fermik_flags flags);

// `M[P', p, q] = sum of M[P, p, q] rotation[P, P']`, with strides as in `fermik_transform`. It waits.
// Operators that were made before keep the old tensor.
fermik_code fermik_tensor_rotate(struct fermik_context *context,
                                 struct fermik_tensor *tensor,
                                 const double *rotation,
                                 const int64_t *strides,
                                 fermik_flags flags);

// The exchange self-energy `out` (levels, levels) among a range of `levels`; NULL gives all.
// Entry (p, q) is minus the sum of `M[P, p, i] M[P, q, i]` over P and the occupied i.
fermik_code fermik_tensor_exchange(struct fermik_context *context,
                                   const struct fermik_tensor *tensor,
                                   const int64_t *levels,
                                   double *out,
                                   fermik_flags flags);

// Inverts `count` matrices of order `n`. Element (i, j) of matrix m is `a[m * stride + i * row_stride + j]`.
//
// With `out` NULL or `a`, it works in place and leaves a failed matrix as it was; otherwise that gives
// NaN. The determinants are `sign * exp(logabsdet)`. `sign`, `logabsdet` and `status` hold `count`
// elements, and may be NULL. It returns the status of the first matrix that failed.
//
// Flags: `FERMIK_TRANSPOSE`, `FERMIK_NO_WIDEN`, `FERMIK_NO_CHECK`, `FERMIK_HOST_ARRAYS`.
fermik_code fermik_inverse(struct fermik_context *context,
                           fermik_type scalar,
                           fermik_flags flags,
                           int64_t n,
                           int64_t count,
                           void *a,
                           int64_t row_stride,
                           int64_t stride,
                           void *out,
                           int64_t out_row_stride,
                           int64_t out_stride,
                           void *sign,
                           double *logabsdet,
                           fermik_code *status);

// `fermik_inverse` for matrices at separate addresses. The lists `a` and `out` are on the device too,
// and the addresses in them are not checked. With `out` NULL or `a`, it works in place.
//
// Flags: `FERMIK_TRANSPOSE`, `FERMIK_NO_WIDEN`, `FERMIK_NO_CHECK`.
fermik_code fermik_inverse_listed(struct fermik_context *context,
                                  fermik_type scalar,
                                  fermik_flags flags,
                                  int64_t n,
                                  int64_t count,
                                  const fermik_address *a,
                                  int64_t row_stride,
                                  const fermik_address *out,
                                  int64_t out_row_stride,
                                  void *sign,
                                  double *logabsdet,
                                  fermik_code *status);

// The determinants of `fermik_inverse` at a third of the work. It does not wait, and a failed matrix
// is no error: a singular one gets sign 0 and minus infinity, and one that is not finite gets NaN.
//
// Flags: `FERMIK_NO_WIDEN`, `FERMIK_HOST_ARRAYS`.
fermik_code fermik_slogdet(struct fermik_context *context,
                           fermik_type scalar,
                           fermik_flags flags,
                           int64_t n,
                           int64_t count,
                           const void *a,
                           int64_t row_stride,
                           int64_t stride,
                           void *sign,
                           double *logabsdet,
                           fermik_code *status);

// Orthonormalises the `vectors` in every block, with R's diagonal positive, and waits. A vector that is
// zero in a block, or depends on the earlier ones, gives `FERMIK_DEPENDENT`.
//
// 0 gives the default of each option. `storage` is the vectors' type, or `FERMIK_I16` for
// `FERMIK_COMPLEX_F32` vectors. `passes` forces so many passes of Cholesky QR, instead of as many as each
// block needs. `scale` is what 32767 stands for in a 16-bit V, instead of V's largest real or imaginary part.
fermik_code fermik_prolongator_create(struct fermik_context *context,
                                      const struct fermik_geometry *geometry,
                                      const struct fermik_fields *vectors,
                                      fermik_type storage,
                                      int64_t passes,
                                      double scale,
                                      struct fermik_prolongator **out);

// `fermik_prolongator_create` where each of the `ranks` has a sub-lattice. Here and in
// `fermik_prolongator_rebuild` they agree on the scale of a 16-bit V, and fail together. Other calls are local.
fermik_code fermik_prolongator_create_on_ranks(struct fermik_context *context,
                                               const struct fermik_geometry *geometry,
                                               const struct fermik_fields *vectors,
                                               fermik_type storage,
                                               int64_t passes,
                                               double scale,
                                               const struct fermik_ranks *ranks,
                                               struct fermik_prolongator **out);

// Orthonormalises as many new `vectors` in the same memory, and waits. If one of them is dependent or not
// finite, the prolongator refuses other work until a later rebuild succeeds.
fermik_code fermik_prolongator_rebuild(struct fermik_context *context,
                                       struct fermik_prolongator *prolongator,
                                       const struct fermik_fields *vectors);

// The size and the place of a prolongator, and the sizes of its geometry. Each may be NULL.
fermik_code fermik_prolongator_describe(const struct fermik_prolongator *prolongator,
                                        struct fermik_prolongator_info *info,
                                        struct fermik_geometry_info *geometry);

// Writes V as fine fields, in their precision or, from 16-bit storage, also as its integers. In QUDA's V,
// the vectors are faster than the components: `strides[3]` is `count` times `strides[0]`.
fermik_code fermik_prolongator_vectors(struct fermik_context *context,
                                       const struct fermik_prolongator *prolongator,
                                       const struct fermik_fields *out);

// `fine = V coarse` for any number of right-hand sides. A coarse site has the components (chiralities,
// vectors). With one `parity`, `fine` holds only those sites.
fermik_code fermik_prolong(struct fermik_context *context,
                           const struct fermik_prolongator *prolongator,
                           const struct fermik_fields *coarse,
                           const struct fermik_fields *fine,
                           fermik_parity parity);

// `coarse = V^H fine`, the adjoint of `fermik_prolong`.
fermik_code fermik_restrict(struct fermik_context *context,
                            const struct fermik_prolongator *prolongator,
                            const struct fermik_fields *fine,
                            const struct fermik_fields *coarse,
                            fermik_parity parity);

// The relative errors of `V V^H b = b`, for the worst of the `vectors` b that V was made from, and of
// `V^H V = 1`. Both should be at the rounding of the storage, and each may be NULL. It waits.
fermik_code fermik_prolongator_self_check(struct fermik_context *context,
                                          const struct fermik_prolongator *prolongator,
                                          const struct fermik_fields *vectors,
                                          double *reproduction,
                                          double *orthonormality);

// Ends a prolongator. NULL is allowed.
void fermik_prolongator_destroy(struct fermik_prolongator *prolongator);

// Describes `data` (count, sites, components) without gaps, which is QUDA's SPACE_SPIN_COLOR order.
// `data` may be NULL if `list` is set afterwards. The factors' strides are set to have no gaps.
fermik_code fermik_fields_site_major(fermik_type scalar,
                                     int64_t count,
                                     int64_t sites,
                                     int64_t components,
                                     fermik_address data,
                                     struct fermik_fields *out);

// Describes `data` (count, halves, components, sites / halves + padding), which is QUDA's FLOAT2 order.
// A field of one parity has one half. The rest is as in `fermik_fields_site_major`.
fermik_code fermik_fields_float2(fermik_type scalar,
                                 int64_t count,
                                 int64_t halves,
                                 int64_t sites,
                                 int64_t components,
                                 int64_t padding,
                                 fermik_address data,
                                 struct fermik_fields *out);

// Tiles a lattice of `extents` (dimensions) by boxes with the edges `block` (dimensions), both on the host.
// The last axis is fastest, so QUDA's lattice is {t, z, y, x}.
//
// `spin_block` is the spins of one chirality: 2 for Wilson fields, and 1 for coarse and Laplace fields.
// With 0, for staggered fields, the chirality is the parity of the site.
fermik_code fermik_geometry_boxes(int64_t dimensions,
                                  const int64_t *extents,
                                  const int64_t *block,
                                  fermik_site_order order,
                                  int64_t spins,
                                  int64_t colours,
                                  int64_t spin_block,
                                  struct fermik_geometry **out);

// The caller's own aggregates: `coarse_to_fine` (sites), on the host, is a permutation of the fine sites in
// which each of the `coarse_sites` is one run. The first half of the fine sites counts as even.
fermik_code fermik_geometry_from_map(int64_t sites,
                                     const int64_t *coarse_to_fine,
                                     int64_t coarse_sites,
                                     int64_t spins,
                                     int64_t colours,
                                     int64_t spin_block,
                                     struct fermik_geometry **out);

// The sizes of a geometry.
fermik_code fermik_geometry_describe(const struct fermik_geometry *geometry,
                                     struct fermik_geometry_info *info);

// Ends a geometry. Prolongators keep their own copies. NULL is allowed.
void fermik_geometry_destroy(struct fermik_geometry *geometry);

// Describes what `fermik_orbitals_read` would build, without reading any coefficients.
fermik_code fermik_orbitals_plan(const char *path,
                                 const struct fermik_read_options *options,
                                 struct fermik_orbitals_info *info);

// The `count` of twists that a file has for the supercell of `options`. The first `capacity` go to
// `vectors` (capacity, 3), and `complete` gets 1 for those that have all their k-points.
fermik_code fermik_orbitals_twists(const char *path,
                                   const struct fermik_read_options *options,
                                   int64_t capacity,
                                   double *vectors,
                                   int32_t *complete,
                                   int64_t *count);

// Writes the orbitals with their whole table as an HDF5 file. If that fails, an old file stays as it was.
fermik_code fermik_orbitals_save(const struct fermik_context *context,
                                 const struct fermik_orbitals *orbitals,
                                 const char *path);

// Restores what `fermik_orbitals_save` wrote, bit for bit, on the context's device.
fermik_code fermik_orbitals_load(const struct fermik_context *context,
                                 const char *path,
                                 struct fermik_orbitals **out);

// Writes the table as QMCPACK's coefficient file. `alignment` must be that of QMCPACK's build: 64 bytes
// with AVX-512, and otherwise 32.
fermik_code fermik_orbitals_save_qmcpack(const struct fermik_context *context,
                                         const struct fermik_orbitals *orbitals,
                                         const char *path,
                                         int64_t alignment);

// Writes the file name under which QMCPACK keeps the coefficients of its orbital set `name`, with a
// final zero, into the `capacity` bytes of `out`.
fermik_code fermik_orbitals_qmcpack_name(const char *path,
                                         const struct fermik_read_options *options,
                                         const char *name,
                                         int64_t capacity,
                                         char *out);

// The number of bytes that `fermik_orbitals_to_bytes` writes.
fermik_code fermik_orbitals_byte_len(const struct fermik_context *context,
                                     const struct fermik_orbitals *orbitals,
                                     int64_t *bytes);

// Writes the orbitals with their whole table to the host's memory, as for a broadcast.
fermik_code fermik_orbitals_to_bytes(const struct fermik_context *context,
                                     const struct fermik_orbitals *orbitals,
                                     int64_t bytes,
                                     void *out);

// Restores what `fermik_orbitals_to_bytes` wrote, on the context's device. Damage is refused.
fermik_code fermik_orbitals_from_bytes(const struct fermik_context *context,
                                       int64_t bytes,
                                       const void *data,
                                       struct fermik_orbitals **out);

// The default options for `fermik_orbitals_read`.
struct fermik_read_options fermik_read_defaults(void);

// Builds orbitals from an ESHDF file, as QMCPACK's converters write it. `options` may be NULL.
fermik_code fermik_orbitals_read(struct fermik_context *context,
                                 const char *path,
                                 const struct fermik_read_options *options,
                                 struct fermik_orbitals **out);

// `fermik_orbitals_read` on all `ranks`, which divide the building. Each gets the same bits as one process, and
// those of one node share a host table. Calls on the orbitals are local.
fermik_code fermik_orbitals_read_on_ranks(struct fermik_context *context,
                                          const char *path,
                                          const struct fermik_read_options *options,
                                          const struct fermik_ranks *ranks,
                                          struct fermik_orbitals **out);

// `fermik_orbitals_read` with the table of QMCPACK's file `coefficients`. A stale file is refused.
fermik_code fermik_orbitals_from_qmcpack(struct fermik_context *context,
                                         const char *path,
                                         const struct fermik_read_options *options,
                                         const char *coefficients,
                                         struct fermik_orbitals **out);

// Tabulates bands from their `values` (bands, grid[0], grid[1], grid[2]) on an even grid over the cell.
// The values include the Bloch factor.
//
// On the host are `lattice` (3, 3), `grid` (3), the reduced `kpoints` (bands, 3) or NULL for zero, and
// the supercell's `tile` (3, 3) or NULL. The orbitals are complex, unless real values are given at
// k-points of components 0 or 1/2. `ranks` is NULL, or as in `fermik_orbitals_read_on_ranks`; each then
// gives the same bands.
//
// Flags: `FERMIK_HOST_ARRAYS`, and `FERMIK_REAL_ORBITALS` or `FERMIK_COMPLEX_ORBITALS`.
fermik_code fermik_orbitals_from_grid(struct fermik_context *context,
                                      fermik_type scalar,
                                      fermik_flags flags,
                                      const double *lattice,
                                      int64_t bands,
                                      const int64_t *grid,
                                      const void *values,
                                      const double *kpoints,
                                      const int32_t *tile,
                                      fermik_type table,
                                      const struct fermik_ranks *ranks,
                                      struct fermik_orbitals **out);

// Tabulates bands from their `coefficients` (bands, waves) at the `gvectors` (waves, 3), which are on
// the host. The grid is `grid`, or if that is NULL, follows from `meshfactor`. The orbitals are complex
// by default. The rest is as in `fermik_orbitals_from_grid`.
fermik_code fermik_orbitals_from_plane_waves(struct fermik_context *context,
                                             fermik_type scalar,
                                             fermik_flags flags,
                                             const double *lattice,
                                             int64_t bands,
                                             int64_t waves,
                                             const int32_t *gvectors,
                                             const void *coefficients,
                                             double meshfactor,
                                             const int64_t *grid,
                                             const double *kpoints,
                                             const int32_t *tile,
                                             fermik_type table,
                                             const struct fermik_ranks *ranks,
                                             struct fermik_orbitals **out);

// The `count` lowest orbitals. They share the table.
fermik_code fermik_orbitals_lowest(const struct fermik_context *context,
                                   const struct fermik_orbitals *orbitals,
                                   int64_t count,
                                   struct fermik_orbitals **out);

// The orbitals from `start` up to, but without, `stop`. They share the table.
fermik_code fermik_orbitals_subset(const struct fermik_context *context,
                                   const struct fermik_orbitals *orbitals,
                                   int64_t start,
                                   int64_t stop,
                                   struct fermik_orbitals **out);

// Ends a set of orbitals. Its table lives on while subsets or walkers use it. NULL is allowed.
void fermik_orbitals_destroy(struct fermik_orbitals *orbitals);

// Fills `info`.
fermik_code fermik_orbitals_describe(const struct fermik_orbitals *orbitals,
                                     struct fermik_orbitals_info *info);

// Estimates the relative RMS errors of the values, gradients and Laplacians. Each may be NULL.
fermik_code fermik_orbitals_interpolation_error(struct fermik_context *context,
                                                const struct fermik_orbitals *orbitals,
                                                double *value,
                                                double *gradient,
                                                double *laplacian);

// The values at `positions` (points, 3), in bohr and in any cell, into `out` (points, n).
//
// `scalar` is complex exactly if the orbitals are; its precision need not be the table's. The rows of
// `out` lie `row_stride` elements apart. A position that is not finite gives NaN.
fermik_code fermik_orbitals_values(struct fermik_context *context,
                                   const struct fermik_orbitals *orbitals,
                                   fermik_type scalar,
                                   int64_t points,
                                   const double *positions,
                                   void *out,
                                   int64_t row_stride);

// `fermik_orbitals_values` with `out` (points, 5, n): the value, the gradient and the Laplacian.
fermik_code fermik_orbitals_vgl(struct fermik_context *context,
                                const struct fermik_orbitals *orbitals,
                                fermik_type scalar,
                                int64_t points,
                                const double *positions,
                                void *out,
                                int64_t row_stride);

// `fermik_orbitals_values` with `out` (points, 13, n): the value, the gradient and the 3 x 3 Hessian.
fermik_code fermik_orbitals_vgh(struct fermik_context *context,
                                const struct fermik_orbitals *orbitals,
                                fermik_type scalar,
                                int64_t points,
                                const double *positions,
                                void *out,
                                int64_t row_stride);

// `fermik_orbitals_vgh` with `out` (points, 40, n), which ends in the 3 x 3 x 3 third derivatives.
fermik_code fermik_orbitals_vghgh(struct fermik_context *context,
                                  const struct fermik_orbitals *orbitals,
                                  fermik_type scalar,
                                  int64_t points,
                                  const double *positions,
                                  void *out,
                                  int64_t row_stride);

// The ratios of virtual particles: the orbitals at `positions` (walkers, points, 3), times each
// walker's row of `rows` (walkers, n), summed into `out` (walkers, points).
fermik_code fermik_orbitals_ratios(struct fermik_context *context,
                                   const struct fermik_orbitals *orbitals,
                                   fermik_type scalar,
                                   int64_t walkers,
                                   int64_t points,
                                   const double *positions,
                                   const void *rows,
                                   int64_t row_stride,
                                   void *out);

// `fermik_orbitals_ratios` where walker w has `counts[w]` points. `counts` is on the host.
// `positions` (total, 3) and `out` (total) hold the points walker by walker.
fermik_code fermik_orbitals_ragged_ratios(struct fermik_context *context,
                                          const struct fermik_orbitals *orbitals,
                                          fermik_type scalar,
                                          int64_t walkers,
                                          const int64_t *counts,
                                          const double *positions,
                                          const void *rows,
                                          int64_t row_stride,
                                          void *out);

// One trial move a walker, in one pass over the table: the orbitals at `positions` (walkers, 3) as
// `vgl` (walkers, 5, n), and from `rows` (walkers, n) the `ratio` (walkers) and the `gradient`
// (walkers, 3) of the new determinant's logarithm. `ratio` and `gradient` may be NULL.
fermik_code fermik_orbitals_vgl_ratio(struct fermik_context *context,
                                      const struct fermik_orbitals *orbitals,
                                      fermik_type scalar,
                                      int64_t walkers,
                                      const double *positions,
                                      const void *rows,
                                      int64_t row_stride,
                                      void *vgl,
                                      int64_t vgl_row_stride,
                                      void *ratio,
                                      void *gradient);

// Copies a `collective`; nothing is sent yet. Give it a communicator of its own, as from `MPI_Comm_dup`. No
// message exceeds `chunk_bytes`, which all ranks must choose alike; 0 gives the largest, 1 GiB.
//
// Every rank must make each call that is given these ranks, or a tensor or operator that was made with them, in
// the same order, except `_describe` and `_destroy`. If one fails, the others return `FERMIK_RANK_FAILED`.
fermik_code fermik_ranks_create(const struct fermik_collective *collective,
                                int64_t chunk_bytes,
                                struct fermik_ranks **out);

// Tells all ranks whether a step of the caller's own has failed on one. `failure` is its message, or NULL for
// success. A rank that gives one gets `FERMIK_BAD_ARGUMENT`, and the others `FERMIK_RANK_FAILED`.
fermik_code fermik_ranks_agree(const struct fermik_ranks *ranks, const char *failure);

// Ends ranks. What was made with them stays valid. NULL is allowed.
void fermik_ranks_destroy(struct fermik_ranks *ranks);

// The context's device, which should be the quickest, and `count` more `devices`, on each of the `ranks` or,
// for NULL, in this process alone. A GPU may be named twice. The host works with the context's threads, less one
// for each GPU.
//
// `speeds` (1 + count) are relative, the context's first. With NULL they are measured, and then a slow host
// gets no work, and a small tensor stays on the context's device. Both lists are on the host.
fermik_code fermik_team_create(struct fermik_context *context,
                               int64_t count,
                               const int32_t *devices,
                               const double *speeds,
                               const struct fermik_ranks *ranks,
                               struct fermik_team **out);

// The number of devices that help this rank's context, and the number of ranks. Each may be NULL.
fermik_code fermik_team_describe(const struct fermik_team *team, int64_t *helpers, int64_t *ranks);

// Ends a team. Its tensors stay valid. NULL is allowed.
void fermik_team_destroy(struct fermik_team *team);

// Turns each of `count` inverses of S into the inverse of S with `S[:, index[l]] = vectors[l]`.
//
// `inverse` is (count, n, n), `index` (count, k) and `vectors` (count, k, n). With a stride of 0, all
// matrices share their indices or vectors. The new determinant over the old goes to `ratio`, which may
// overflow, and to `sign` and `logabsdet`, which cannot. These and `status` hold `count` elements,
// and may be NULL. A matrix that fails is left as it was, and the call returns the first such status.
// On a GPU, one of order above 32 may have changed if it held NaN, infinity or nearly overflowing entries.
//
// Flags: `FERMIK_RATIO_ONLY`, `FERMIK_ONE_BASED`, `FERMIK_NO_CHECK`.
fermik_code fermik_replace_columns(struct fermik_context *context,
                                   fermik_type scalar,
                                   fermik_flags flags,
                                   int64_t n,
                                   int64_t k,
                                   int64_t count,
                                   void *inverse,
                                   int64_t row_stride,
                                   int64_t stride,
                                   const int64_t *index,
                                   int64_t index_stride,
                                   const void *vectors,
                                   int64_t vectors_row_stride,
                                   int64_t vectors_stride,
                                   void *ratio,
                                   void *sign,
                                   double *logabsdet,
                                   fermik_code *status);

// `fermik_replace_columns` for `S[index[l], :] = vectors[l]`.
fermik_code fermik_replace_rows(struct fermik_context *context,
                                fermik_type scalar,
                                fermik_flags flags,
                                int64_t n,
                                int64_t k,
                                int64_t count,
                                void *inverse,
                                int64_t row_stride,
                                int64_t stride,
                                const int64_t *index,
                                int64_t index_stride,
                                const void *vectors,
                                int64_t vectors_row_stride,
                                int64_t vectors_stride,
                                void *ratio,
                                void *sign,
                                double *logabsdet,
                                fermik_code *status);

// `fermik_replace_columns` for `S[:, index[l]] += vectors[l]`. Repeated indices add up.
fermik_code fermik_add_to_columns(struct fermik_context *context,
                                  fermik_type scalar,
                                  fermik_flags flags,
                                  int64_t n,
                                  int64_t k,
                                  int64_t count,
                                  void *inverse,
                                  int64_t row_stride,
                                  int64_t stride,
                                  const int64_t *index,
                                  int64_t index_stride,
                                  const void *vectors,
                                  int64_t vectors_row_stride,
                                  int64_t vectors_stride,
                                  void *ratio,
                                  void *sign,
                                  double *logabsdet,
                                  fermik_code *status);

// Goes from `S[:, j] = orbitals[old_labels[j]]` to `S[:, j] = orbitals[new_labels[j]]`. Columns that
// survive are only permuted, so the work is that of the orbitals that enter.
//
// The two lists of n labels are on the host, and serve all matrices. `orbitals` is (count, m, n): each
// orbital at each electron. The rest, with the flags, is as in `fermik_replace_columns`.
fermik_code fermik_excite(struct fermik_context *context,
                          fermik_type scalar,
                          fermik_flags flags,
                          int64_t n,
                          int64_t m,
                          int64_t count,
                          void *inverse,
                          int64_t row_stride,
                          int64_t stride,
                          const int64_t *old_labels,
                          const int64_t *new_labels,
                          const void *orbitals,
                          int64_t orbitals_row_stride,
                          int64_t orbitals_stride,
                          void *ratio,
                          void *sign,
                          double *logabsdet,
                          fermik_code *status);

// The determinants of `lists` excited lists of orbitals over that of the `reference`, without an update.
//
// `reference` (n) and `excited` (lists, n) are on the host. `inverse` and `orbitals` are as in
// `fermik_excite`. `sign`, `logabsdet` and `status` are (count, lists), and may be NULL. As in
// `fermik_slogdet`, a zero is no error.
//
// Flags: `FERMIK_ONE_BASED`.
fermik_code fermik_excitation_ratios(struct fermik_context *context,
                                     fermik_type scalar,
                                     fermik_flags flags,
                                     int64_t n,
                                     int64_t m,
                                     int64_t count,
                                     const void *inverse,
                                     int64_t row_stride,
                                     int64_t stride,
                                     const int64_t *reference,
                                     int64_t lists,
                                     const int64_t *excited,
                                     const void *orbitals,
                                     int64_t orbitals_row_stride,
                                     int64_t orbitals_stride,
                                     void *sign,
                                     double *logabsdet,
                                     fermik_code *status);

// How far each of `count` inverses has drifted from its `matrix`, into `out` (count). It is the relative
// error of `inverse * matrix` on one vector, and costs three passes over them.
fermik_code fermik_residual(struct fermik_context *context,
                            fermik_type scalar,
                            int64_t n,
                            int64_t count,
                            const void *inverse,
                            int64_t row_stride,
                            int64_t stride,
                            const void *matrix,
                            int64_t matrix_row_stride,
                            int64_t matrix_stride,
                            double *out);

// Sets when the context's updates count as singular: if they would amplify an inverse's relative error
// of `tolerance` to 1, or if their ratio is smaller in size than `least_ratio`. Both start as 0, which
// for the tolerance means 2e-12 in double precision and 1e-5 in single.
fermik_code fermik_set_update_limits(struct fermik_context *context, double tolerance, double least_ratio);

// The totals of the context's updates since it was made. On a GPU, it waits.
fermik_code fermik_update_counts(const struct fermik_context *context, struct fermik_counts *counts);

// The gradient of the determinant's logarithm for one electron where it is, into `out` (walkers, 3).
fermik_code fermik_walkers_gradient(struct fermik_context *context,
                                    struct fermik_walkers *walkers,
                                    fermik_type scalar,
                                    int64_t electron,
                                    void *out);

// Proposes to move `electron` to `positions` (walkers, 3), and keeps the move for `fermik_walkers_accept`.
// It gives the `ratio` (walkers) of the determinants and the new `gradient` (walkers, 3). Each may be NULL.
fermik_code fermik_walkers_propose(struct fermik_context *context,
                                   struct fermik_walkers *walkers,
                                   fermik_type scalar,
                                   int64_t electron,
                                   const double *positions,
                                   void *ratio,
                                   void *gradient);

// What `fermik_walkers_propose` gives, and the new determinant's `laplacian` (walkers) over its value.
// It changes nothing. Each result may be NULL.
fermik_code fermik_walkers_derivatives(struct fermik_context *context,
                                       struct fermik_walkers *walkers,
                                       fermik_type scalar,
                                       int64_t electron,
                                       const double *positions,
                                       void *ratio,
                                       void *gradient,
                                       void *laplacian);

// Commits the last proposal where `mask` (walkers) is not 0, or everywhere if that is NULL.
//
// A move onto a node is refused and leaves its walker as it was. `made` (walkers) gets 1 where the
// move was made and 0 elsewhere, and may be NULL.
fermik_code fermik_walkers_accept(struct fermik_context *context,
                                  struct fermik_walkers *walkers,
                                  const uint8_t *mask,
                                  uint8_t *made);

// Moves `electron` to `positions` (walkers, 3) without a proposal, as `fermik_walkers_accept` would.
fermik_code fermik_walkers_move(struct fermik_context *context,
                                struct fermik_walkers *walkers,
                                int64_t electron,
                                const double *positions,
                                const uint8_t *mask,
                                uint8_t *made);

// The ratios of the determinants with `electron` at `positions` (walkers, points, 3), into `out`
// (walkers, points). Walkers outside `mask`, which may be NULL, are not evaluated and get 0.
fermik_code fermik_walkers_ratios(struct fermik_context *context,
                                  struct fermik_walkers *walkers,
                                  fermik_type scalar,
                                  int64_t electron,
                                  int64_t points,
                                  const double *positions,
                                  const uint8_t *mask,
                                  void *out);

// The ratios of the determinants with each of the `count` `electrons` in turn at `positions`
// (walkers, 3), into `out` (walkers, count). The list of electrons is on the host.
fermik_code fermik_walkers_ratios_many(struct fermik_context *context,
                                       struct fermik_walkers *walkers,
                                       fermik_type scalar,
                                       int64_t count,
                                       const int64_t *electrons,
                                       const double *positions,
                                       void *out);

// Walkers at `positions` (count, n, 3), in bohr, which are never wrapped into a cell. It waits, and
// fails if a determinant is singular or a position not finite.
fermik_code fermik_walkers_create(struct fermik_context *context,
                                  const struct fermik_orbitals *orbitals,
                                  int64_t count,
                                  const double *positions,
                                  struct fermik_walkers **out);

// `count` walkers with their electrons spread uniformly over the supercell.
fermik_code fermik_walkers_random(struct fermik_context *context,
                                  const struct fermik_orbitals *orbitals,
                                  int64_t count,
                                  uint64_t seed,
                                  struct fermik_walkers **out);

// Ends a batch of walkers. NULL is allowed.
void fermik_walkers_destroy(struct fermik_walkers *walkers);

// Fills `info`.
fermik_code fermik_walkers_describe(const struct fermik_walkers *walkers, struct fermik_walkers_info *info);

// Goes on with the random numbers of walkers that have made so many sweeps, as after a restart.
fermik_code fermik_walkers_set_sweeps(struct fermik_walkers *walkers, int64_t sweeps);

// Sets the residual above which an inverse is computed afresh. The default is 1e-8.
fermik_code fermik_walkers_set_tolerance(struct fermik_walkers *walkers, double tolerance);

// Starts again from `positions` (count, n, 3), with any count. A failure leaves the walkers as they were.
fermik_code fermik_walkers_recompute(struct fermik_context *context,
                                     struct fermik_walkers *walkers,
                                     int64_t count,
                                     const double *positions);

// Branches into `count` walkers: walker i becomes a copy of walker `indices[i]`. The list is on the host.
fermik_code fermik_walkers_resample(struct fermik_context *context,
                                    struct fermik_walkers *walkers,
                                    int64_t count,
                                    const int64_t *indices);

// Copies the positions to `out` (walkers, n, 3).
fermik_code fermik_walkers_positions(const struct fermik_context *context,
                                     const struct fermik_walkers *walkers,
                                     double *out);

// The `sign` and `logabsdet` (walkers) of each determinant. Either may be NULL. It waits.
fermik_code fermik_walkers_slogdet(struct fermik_context *context,
                                   struct fermik_walkers *walkers,
                                   fermik_type scalar,
                                   void *sign,
                                   double *logabsdet);

// The local kinetic energy of each walker in hartree, into `out` (walkers). It waits.
fermik_code fermik_walkers_kinetic_energy(struct fermik_context *context,
                                          struct fermik_walkers *walkers,
                                          double *out);

// Samples the squared determinant: in each of `steps` sweeps, every electron tries one drift-diffusion
// move. One seed serves a whole run. It waits.
//
// The move is `2 t g / (1 + sqrt(1 + 2 t |g|^2))`, plus normal noise of variance t along each axis. t is the
// `timestep` in bohr^2, and g the real part of the gradient of the determinant's logarithm.
//
// `kinetic_energy` (steps, walkers) is on the host. It and the two counts of moves may be NULL.
fermik_code fermik_walkers_sweep(struct fermik_context *context,
                                 struct fermik_walkers *walkers,
                                 int64_t steps,
                                 double timestep,
                                 uint64_t seed,
                                 double *kinetic_energy,
                                 int64_t *proposed,
                                 int64_t *accepted);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FERMIK_H */
