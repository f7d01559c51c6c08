! Generated from crates/fermik-c/src by `cargo run --release -p fermik-generate`.
! Shapes are given as C has them, so Fortran's are the reverse. An absent argument is NULL.
module fermik
  use, intrinsic :: iso_c_binding
  implicit none

  ! Success.
  integer(c_int32_t), parameter :: FERMIK_OK = 0
  ! A matrix is singular to working precision.
  integer(c_int32_t), parameter :: FERMIK_SINGULAR = 1
  ! An input holds NaN or infinity, or a result does not fit its type.
  integer(c_int32_t), parameter :: FERMIK_NOT_FINITE = 2
  ! An index is out of range, or repeated where it must not be.
  integer(c_int32_t), parameter :: FERMIK_BAD_INDEX = 3
  ! An argument has a value that the call cannot take. Nothing was changed.
  integer(c_int32_t), parameter :: FERMIK_BAD_ARGUMENT = 101
  ! A file is missing, damaged or of the wrong kind.
  integer(c_int32_t), parameter :: FERMIK_BAD_FILE = 102
  ! The work does not fit in the device's memory.
  integer(c_int32_t), parameter :: FERMIK_OUT_OF_MEMORY = 103
  ! The GPU is absent, or its driver, its compiler or a communicator reported a failure.
  integer(c_int32_t), parameter :: FERMIK_DEVICE_ERROR = 104
  ! A bug in fermik. Destroy the handles that the call was given.
  integer(c_int32_t), parameter :: FERMIK_INTERNAL_ERROR = 105
  ! An iteration did not converge, or its problem has no solution of the kind asked for.
  integer(c_int32_t), parameter :: FERMIK_UNSOLVED = 106
  ! The progress callback asked to stop. The handles stay usable.
  integer(c_int32_t), parameter :: FERMIK_INTERRUPTED = 107
  ! A multigrid vector is zero in a block, or depends on the earlier ones. See `fermik_dependent_vector`.
  integer(c_int32_t), parameter :: FERMIK_DEPENDENT = 108
  ! The call has failed on another rank. The message names that rank, and repeats its own.
  integer(c_int32_t), parameter :: FERMIK_RANK_FAILED = 109
  ! `float`
  integer(c_int32_t), parameter :: FERMIK_F32 = 1
  ! `double`
  integer(c_int32_t), parameter :: FERMIK_F64 = 2
  ! A pair of `float`: the real and the imaginary part.
  integer(c_int32_t), parameter :: FERMIK_COMPLEX_F32 = 3
  ! A pair of `double`: the real and the imaginary part.
  integer(c_int32_t), parameter :: FERMIK_COMPLEX_F64 = 4
  ! Scaled 16-bit integers, for tables and multigrid vectors only.
  integer(c_int32_t), parameter :: FERMIK_I16 = 5
  ! Do not wait for a GPU, and report failed items only in `status`, which must then be given.
  integer(c_int32_t), parameter :: FERMIK_NO_CHECK = 1
  ! The arrays are on the host, although the context may be a GPU's. The call waits.
  integer(c_int32_t), parameter :: FERMIK_HOST_ARRAYS = 2
  ! Write the transpose of the inverse, without conjugation.
  integer(c_int32_t), parameter :: FERMIK_TRANSPOSE = 4
  ! Compute single precision in single, not in double.
  integer(c_int32_t), parameter :: FERMIK_NO_WIDEN = 8
  ! Make real orbitals.
  integer(c_int32_t), parameter :: FERMIK_REAL_ORBITALS = 16
  ! Make complex orbitals.
  integer(c_int32_t), parameter :: FERMIK_COMPLEX_ORBITALS = 32
  ! Give the ratio of determinants, and leave the inverse as it is.
  integer(c_int32_t), parameter :: FERMIK_RATIO_ONLY = 64
  ! The indices or labels of an update count from 1.
  integer(c_int32_t), parameter :: FERMIK_ONE_BASED = 128
  ! The slices are symmetric, and given as their lower triangles, row by row.
  integer(c_int32_t), parameter :: FERMIK_PACKED = 256
  ! The device number of the host. GPUs have their CUDA ordinals, from 0.
  integer(c_int32_t), parameter :: FERMIK_CPU = -1
  ! The exchange term counts twice.
  integer(c_int32_t), parameter :: FERMIK_SINGLET = 1
  ! There is no exchange term.
  integer(c_int32_t), parameter :: FERMIK_TRIPLET = 3
  ! Each is built once that saves work, if it fits in the tensor's memory budget.
  integer(c_int32_t), parameter :: FERMIK_AUTOMATIC = 0
  ! From the tensor, at every call.
  integer(c_int32_t), parameter :: FERMIK_FACTORISED = 1
  ! From a matrix that is built at the first use. It is an error if that does not fit.
  integer(c_int32_t), parameter :: FERMIK_EXPLICIT = 2

  ! The factors of a combination of terms, in which W is M screened.
  type, bind(C) :: fermik_terms
    ! Of `Hqp[ia, jb] = delta[i, j] H[a, b] - delta[a, b] H[i, j]`.
    real(c_double) :: hqp
    ! Of `Kx[ia, jb] = sum of M[P, i, a] M[P, j, b]`.
    real(c_double) :: exchange
    ! Of `Kd[ia, jb] = sum of W[P, i, j] M[P, a, b]`.
    real(c_double) :: direct
    ! Of `K2[ia, jb] = sum of W[P, i, b] M[P, j, a]`.
    real(c_double) :: second_direct
  end type

  ! The size of a self-energy.
  type, bind(C) :: fermik_self_energy_info
    ! 1 or 2.
    integer(c_int64_t) :: spins
    ! The orbital of the first level.
    integer(c_int64_t) :: first
    ! The number of levels.
    integer(c_int64_t) :: levels
    ! The number of energies z at which it is known.
    integer(c_int64_t) :: energies
    ! The number of frequencies at which the screened interaction was computed.
    integer(c_int64_t) :: frequencies
  end type

  ! One solution of the quasi-particle equation.
  type, bind(C) :: fermik_quasi_particle
    ! In hartree.
    real(c_double) :: energy
    ! The spectral weight Z.
    real(c_double) :: weight
    ! How far the energy moves when other points are continued; infinite if there was no solution.
    real(c_double) :: uncertainty
    ! 1 if the uncertainty is below 1e-3 hartree and the weight between 0.3 and 1, else 0.
    integer(c_int32_t) :: is_reliable
  end type

  ! The size and the place of a tensor.
  type, bind(C) :: fermik_tensor_info
    ! The auxiliary functions P.
    integer(c_int64_t) :: auxiliary
    ! The orbitals.
    integer(c_int64_t) :: orbitals
    ! The occupied ones.
    integer(c_int64_t) :: occupied
    ! Pairs whose orbitals both lie from this one on are left out.
    integer(c_int64_t) :: last
    ! The memory that it takes on this rank.
    integer(c_int64_t) :: bytes
    ! The device that works on it.
    integer(c_int32_t) :: device
    ! 1 if it lies on that device, and 0 if it streams from the host.
    integer(c_int32_t) :: is_resident
  end type
  ! All sites.
  integer(c_int32_t), parameter :: FERMIK_BOTH_PARITIES = -1
  ! Those whose coordinates have an even sum.
  integer(c_int32_t), parameter :: FERMIK_EVEN = 0
  ! The others.
  integer(c_int32_t), parameter :: FERMIK_ODD = 1

  ! The size and the place of a prolongator.
  type, bind(C) :: fermik_prolongator_info
    ! The vectors.
    integer(c_int64_t) :: count
    ! The value for which a 16-bit V holds 32767. It is 1 for other storage.
    real(c_double) :: scale
    ! The precision of V. Fine and coarse fields have the same, or `FERMIK_COMPLEX_F32` for `FERMIK_I16`.
    integer(c_int32_t) :: storage
    ! The device that holds V.
    integer(c_int32_t) :: device
  end type

  ! Lattice fields where they lie: an array (count, halves, sites / halves, components) with any strides.
  ! Start from `fermik_fields_site_major` or `fermik_fields_float2`, and change what differs.
  type, bind(C) :: fermik_fields
    ! The vectors, or right-hand sides.
    integer(c_int64_t) :: count
    ! 2 if the second half of the sites has a stride of its own, or else 1.
    integer(c_int64_t) :: halves
    ! The sites of one field.
    integer(c_int64_t) :: sites
    ! The complex numbers at a site: spins times colours, the colour being faster.
    integer(c_int64_t) :: components
    ! The complex numbers from one field, half, site and component to the next.
    integer(c_int64_t) :: strides(4)
    ! The first field.
    type(c_ptr) :: data
    ! NULL, or a list on the host with the address of each field, which replaces `data` and `strides[0]`.
    type(c_ptr) :: list
    ! NULL, or for 16-bit vectors the factor of each site: (count, halves, sites / halves).
    type(c_ptr) :: factors
    ! NULL, or a list on the host with the address of each field's factors, which replaces `factors`.
    type(c_ptr) :: factor_list
    ! The factors from one field, half and site to the next.
    integer(c_int64_t) :: factor_strides(3)
    ! `FERMIK_COMPLEX_F64`, `FERMIK_COMPLEX_F32`, or `FERMIK_I16` for pairs of `int16_t`.
    integer(c_int32_t) :: scalar
  end type
  ! Row-major: the last axis is fastest.
  integer(c_int32_t), parameter :: FERMIK_LEXICOGRAPHIC = 0
  ! The sites whose coordinates have an even sum, in row-major order, and then the others, as in QUDA.
  integer(c_int32_t), parameter :: FERMIK_EVEN_ODD = 1

  ! The sizes of a geometry.
  type, bind(C) :: fermik_geometry_info
    ! The fine sites.
    integer(c_int64_t) :: sites
    ! The even ones among them.
    integer(c_int64_t) :: even_sites
    ! The complex numbers at a fine site.
    integer(c_int64_t) :: components
    ! The aggregates.
    integer(c_int64_t) :: coarse_sites
    ! The blocks of an aggregate. A coarse site has so many components for each vector.
    integer(c_int64_t) :: chiralities
    ! The rows of a block, which are the most vectors that it can take.
    integer(c_int64_t) :: rows
  end type

  ! Which orbitals to take from a file, and how to tabulate them. Start from `fermik_read_defaults()`.
  type, bind(C) :: fermik_read_options
    ! The number of orbitals. Default: -1, for the file's electrons of this spin in the supercell.
    integer(c_int64_t) :: count
    ! The number of the supercell's twist, or -1 for `twist_vector`. Default: 0.
    integer(c_int64_t) :: twist
    ! The twist in the supercell's reciprocal vectors.
    real(c_double) :: twist_vector(3)
    ! Scales the grid; 1 is twice as fine as the plane waves need. Default: 1.
    real(c_double) :: meshfactor
    ! The row-major matrix that makes the supercell. Default: the identity.
    integer(c_int32_t) :: tile(9)
    ! 0 for up, 1 for down. Default: 0.
    integer(c_int32_t) :: spin
    ! Whether the orbitals are complex. Default: 0.
    integer(c_int32_t) :: is_complex
    ! `FERMIK_F32`, which is the default, `FERMIK_F64` or `FERMIK_I16`.
    integer(c_int32_t) :: table
  end type

  ! What a set of orbitals is.
  type, bind(C) :: fermik_orbitals_info
    ! The number of orbitals, n.
    integer(c_int64_t) :: count
    ! The grid points along each vector of the primitive cell.
    integer(c_int64_t) :: grid(3)
    ! The memory that the table takes.
    integer(c_int64_t) :: table_bytes
    ! The vectors of the primitive cell in bohr, one after another.
    real(c_double) :: lattice(9)
    ! The exact kinetic energy of their determinant in hartree, or NaN if it is not known.
    real(c_double) :: kinetic_energy
    ! The row-major matrix that makes the supercell.
    integer(c_int32_t) :: tile(9)
    ! 1 if the orbitals are complex, else 0.
    integer(c_int32_t) :: is_complex
    ! The type of the coefficients.
    integer(c_int32_t) :: table
    ! The device that holds the table.
    integer(c_int32_t) :: device
  end type

  ! A communicator. Its callbacks run on the thread that called fermik.
  type, bind(C) :: fermik_collective
    ! This process's number, from 0.
    integer(c_int32_t) :: rank
    ! The number of processes.
    integer(c_int32_t) :: size
    ! The sum.
    type(c_funptr) :: sum
    ! The broadcast.
    type(c_funptr) :: broadcast
    ! What the callbacks get. It must last as long as any handle that was made with these ranks.
    type(c_ptr) :: data
  end type

  ! Totals of updates. Calls that give only ratios are not counted.
  type, bind(C) :: fermik_counts
    ! Matrices that were updated.
    integer(c_int64_t) :: updates
    ! Matrices that were left as they were, because their update failed.
    integer(c_int64_t) :: refusals
    ! Updates that were cut in halves, which only the QMCkl layer does.
    integer(c_int64_t) :: splits
  end type

  ! The size and the counters of a batch of walkers.
  type, bind(C) :: fermik_walkers_info
    ! The number of walkers.
    integer(c_int64_t) :: count
    ! The electrons of each, n.
    integer(c_int64_t) :: electrons
    ! The sweeps so far, on which the next random numbers depend.
    integer(c_int64_t) :: sweeps
    ! How many inverses the residual probe has had computed afresh.
    integer(c_int64_t) :: refreshes
    ! The memory that the walkers take.
    integer(c_int64_t) :: bytes
    ! 1 if the orbitals are complex, else 0.
    integer(c_int32_t) :: is_complex
    ! The device that holds the walkers.
    integer(c_int32_t) :: device
  end type

  interface

    ! One line on the calling thread's latest failure, valid until its next one. A success leaves it.
    function fermik_message() bind(C)
      import
      type(c_ptr) :: fermik_message
    end function

    ! Where the calling thread's latest `FERMIK_DEPENDENT` arose, or -1: the first such block, by coarse site and
    ! then by chirality, and the first such vector in it. Each may be NULL.
    subroutine fermik_dependent_vector(block, column) bind(C)
      import
      integer(c_int64_t), intent(inout), optional :: block
      integer(c_int64_t), intent(inout), optional :: column
    end subroutine

    ! The library's version, such as "0.1.0".
    function fermik_version() bind(C)
      import
      type(c_ptr) :: fermik_version
    end function

    ! The number of GPUs; 0 without a driver.
    function fermik_gpu_count() bind(C)
      import
      integer(c_int32_t) :: fermik_gpu_count
    end function

    ! Makes a context with one thread, on `FERMIK_CPU` or on the GPU of that number.
    function fermik_context_create(device, out) bind(C)
      import
      integer(c_int32_t), value :: device
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_context_create
    end function

    ! Ends a context, and frees what `fermik_allocate` gave through it. NULL is allowed.
    subroutine fermik_context_destroy(context) bind(C)
      import
      type(c_ptr), value :: context
    end subroutine

    ! The context's device number, host threads and free bytes on its device. Each may be NULL.
    function fermik_context_describe(context, device, threads, free_bytes) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int32_t), intent(inout), optional :: device
      integer(c_int64_t), intent(inout), optional :: threads
      integer(c_int64_t), intent(inout), optional :: free_bytes
      integer(c_int32_t) :: fermik_context_describe
    end function

    ! Sets the number of host threads; 0 means `OMP_NUM_THREADS`, or else all cores. No result depends on it.
    function fermik_set_num_threads(context, count) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int64_t), value :: count
      integer(c_int32_t) :: fermik_set_num_threads
    end function

    ! Sets whether a GPU times a few launches for each new shape, and remembers the quickest. It starts on,
    ! unless the variable `FERMIK_TUNE` is 0.
    function fermik_set_tuning(context, is_on) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int32_t), value :: is_on
      integer(c_int32_t) :: fermik_set_tuning
    end function

    ! Queues later calls on a `cudaStream_t` or `CUstream` of the GPU's primary context, after the earlier
    ! ones. NULL is the default stream. The stream must live until it has been replaced or the context ends.
    function fermik_set_stream(context, stream) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: stream
      integer(c_int32_t) :: fermik_set_stream
    end function

    ! Sets the callback of the context's long GW and BSE calls, which gets `data`. NULL removes it.
    function fermik_set_progress(context, callback, data) bind(C)
      import
      type(c_ptr), value :: context
      type(c_funptr), value :: callback
      type(c_ptr), value :: data
      integer(c_int32_t) :: fermik_set_progress
    end function

    ! Waits until the context's work has finished.
    function fermik_synchronize(context) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int32_t) :: fermik_synchronize
    end function

    ! Gives zeroed memory on the context's device, aligned to 64 bytes. It belongs to the context.
    function fermik_allocate(context, bytes, out) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int64_t), value :: bytes
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_allocate
    end function

    ! Frees what `fermik_allocate` gave through this context, once no stream uses it. NULL is allowed.
    function fermik_free(context, memory) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: memory
      integer(c_int32_t) :: fermik_free
    end function

    ! Copies from the host to the context's device, and waits.
    function fermik_copy_to_device(context, to, from, bytes) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: to
      type(*), intent(in), optional :: from(*)
      integer(c_int64_t), value :: bytes
      integer(c_int32_t) :: fermik_copy_to_device
    end function

    ! Copies from the context's device to the host, and waits.
    function fermik_copy_to_host(context, to, from, bytes) bind(C)
      import
      type(c_ptr), value :: context
      type(*), intent(inout), optional :: to(*)
      type(c_ptr), value :: from
      integer(c_int64_t), value :: bytes
      integer(c_int32_t) :: fermik_copy_to_host
    end function

    ! Queues a copy within the context's device.
    function fermik_copy(context, to, from, bytes) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: to
      type(c_ptr), value :: from
      integer(c_int64_t), value :: bytes
      integer(c_int32_t) :: fermik_copy
    end function

    ! `out[P] = left slices[P] right`, for shapes (l, n), (count, n, m), (m, r) and (count, l, r).
    !
    ! Each list of strides is on the host, with one for each axis, or NULL for row-major order. With
    ! `FERMIK_PACKED`, `slices` is (count, n (n + 1) / 2). With `FERMIK_HOST_ARRAYS`, as in every GW and BSE
    ! call that has flags, the arrays are on the host and pass through a GPU in blocks.
    function fermik_transform(context, count, l, n, m, r, &
        left, left_strides, slices, slices_strides, right, right_strides, &
        out, out_strides, flags) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int64_t), value :: count
      integer(c_int64_t), value :: l
      integer(c_int64_t), value :: n
      integer(c_int64_t), value :: m
      integer(c_int64_t), value :: r
      real(c_double), intent(in), optional :: left(*)
      integer(c_int64_t), intent(in), optional :: left_strides(*)
      real(c_double), intent(in), optional :: slices(*)
      integer(c_int64_t), intent(in), optional :: slices_strides(*)
      real(c_double), intent(in), optional :: right(*)
      integer(c_int64_t), intent(in), optional :: right_strides(*)
      real(c_double), intent(inout), optional :: out(*)
      integer(c_int64_t), intent(in), optional :: out_strides(*)
      integer(c_int32_t), value :: flags
      integer(c_int32_t) :: fermik_transform
    end function

    ! `a = a right` in place, for shapes (items, rows, auxiliary) and (auxiliary, auxiliary), with strides
    ! as in `fermik_transform`. An upper triangular `right` takes half the work.
    function fermik_multiply_right(context, items, rows, auxiliary, a, a_strides, &
        right, right_strides, flags) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int64_t), value :: items
      integer(c_int64_t), value :: rows
      integer(c_int64_t), value :: auxiliary
      real(c_double), intent(inout), optional :: a(*)
      integer(c_int64_t), intent(in), optional :: a_strides(*)
      real(c_double), intent(in), optional :: right(*)
      integer(c_int64_t), intent(in), optional :: right_strides(*)
      integer(c_int32_t), value :: flags
      integer(c_int32_t) :: fermik_multiply_right
    end function

    ! `out = sum of a^T diag(weights) a`, for `a` (items, rows, auxiliary) with strides as in
    ! `fermik_transform`, `weights` (items, rows) of either sign, and `out` (auxiliary, auxiliary).
    function fermik_weighted_gram(context, items, rows, auxiliary, a, a_strides, &
        weights, out, flags) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int64_t), value :: items
      integer(c_int64_t), value :: rows
      integer(c_int64_t), value :: auxiliary
      real(c_double), intent(in), optional :: a(*)
      integer(c_int64_t), intent(in), optional :: a_strides(*)
      real(c_double), intent(in), optional :: weights(*)
      real(c_double), intent(inout), optional :: out(*)
      integer(c_int32_t), value :: flags
      integer(c_int32_t) :: fermik_weighted_gram
    end function

    ! The operator for the quasi-particle `energies` of all orbitals. Its arrays are on the host, and NULL
    ! gives the default in brackets.
    !
    ! `window` is the range of the pairs' orbitals [all below `last`], and `screening_window` that of the
    ! orbitals that screen [all], with `screening_energies` [`energies`]. `screening` (auxiliary) holds w for
    ! `W[P] = w[P] M[P]` [the inverse dielectric matrix]. `hamiltonian` (orbitals, orbitals) is the symmetric H
    ! [`energies` on the diagonal].
    function fermik_bse_create(context, tensor, energies, window, screening_window, screening_energies, &
        screening, hamiltonian, route, out) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: tensor
      real(c_double), intent(in), optional :: energies(*)
      integer(c_int64_t), intent(in), optional :: window(*)
      integer(c_int64_t), intent(in), optional :: screening_window(*)
      real(c_double), intent(in), optional :: screening_energies(*)
      real(c_double), intent(in), optional :: screening(*)
      real(c_double), intent(in), optional :: hamiltonian(*)
      integer(c_int32_t), value :: route
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_bse_create
    end function

    ! Ends an operator. NULL is allowed.
    subroutine fermik_bse_destroy(bse) bind(C)
      import
      type(c_ptr), value :: bse
    end subroutine

    ! The numbers o and v of occupied and empty orbitals in the window, and whether Kd and K2 have been
    ! built as matrices, as 1 or 0. Each may be NULL.
    function fermik_bse_describe(bse, occupied, empty, direct_built, second_direct_built) bind(C)
      import
      type(c_ptr), value :: bse
      integer(c_int64_t), intent(inout), optional :: occupied
      integer(c_int64_t), intent(inout), optional :: empty
      integer(c_int32_t), intent(inout), optional :: direct_built
      integer(c_int32_t), intent(inout), optional :: second_direct_built
      integer(c_int32_t) :: fermik_bse_describe
    end function

    ! The terms of A = Hqp + k Kx - Kd and B = k Kx - K2, where k is 2 for singlets and 0 for triplets. Each
    ! may be NULL.
    function fermik_bse_terms(spin, a, b) bind(C)
      import
      integer(c_int32_t), value :: spin
      type(fermik_terms), intent(inout), optional :: a
      type(fermik_terms), intent(inout), optional :: b
      integer(c_int32_t) :: fermik_bse_terms
    end function

    ! The product `out` (count, o, v) of a combination of terms with the vectors `x`, of that shape.
    function fermik_bse_apply(context, bse, terms, count, x, out, &
        flags) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: bse
      type(fermik_terms), intent(in), optional :: terms
      integer(c_int64_t), value :: count
      real(c_double), intent(in), optional :: x(*)
      real(c_double), intent(inout), optional :: out(*)
      integer(c_int32_t), value :: flags
      integer(c_int32_t) :: fermik_bse_apply
    end function

    ! The diagonal `out` (o, v) of a combination of terms.
    function fermik_bse_diagonal(context, bse, terms, out, flags) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: bse
      type(fermik_terms), intent(in), optional :: terms
      real(c_double), intent(inout), optional :: out(*)
      integer(c_int32_t), value :: flags
      integer(c_int32_t) :: fermik_bse_diagonal
    end function

    ! The lowest `roots` excitations; unless `tda` is 0, in the Tamm-Dancoff approximation. Their residual
    ! norms end below `tolerance` within `max_iterations`; zeros give 1e-6 and 200. If not, or if the reference
    ! is unstable, it returns `FERMIK_UNSOLVED`.
    !
    ! The results are on the host: `energies` (roots), and unless they are NULL, `x` and `y` (roots, o, v) with
    ! |x|^2 - |y|^2 = 1, `residuals` (roots) and `iterations`.
    function fermik_bse_solve(context, bse, spin, roots, tda, tolerance, &
        max_iterations, energies, x, y, residuals, iterations) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: bse
      integer(c_int32_t), value :: spin
      integer(c_int64_t), value :: roots
      integer(c_int32_t), value :: tda
      real(c_double), value :: tolerance
      integer(c_int64_t), value :: max_iterations
      real(c_double), intent(inout), optional :: energies(*)
      real(c_double), intent(inout), optional :: x(*)
      real(c_double), intent(inout), optional :: y(*)
      real(c_double), intent(inout), optional :: residuals(*)
      integer(c_int64_t), intent(inout), optional :: iterations
      integer(c_int32_t) :: fermik_bse_solve
    end function

    ! The oscillator `strengths` (roots) of singlets, from their `energies`, `x` and `y` (roots, pairs), and the
    ! `dipoles` (3, pairs) in bohr, where pairs is o v. All are on the host.
    ! Each is 4/3 of its energy, times the squared norm of `dipoles (x + y)`.
    function fermik_oscillator_strengths(roots, pairs, energies, x, y, dipoles, &
        strengths) bind(C)
      import
      integer(c_int64_t), value :: roots
      integer(c_int64_t), value :: pairs
      real(c_double), intent(in), optional :: energies(*)
      real(c_double), intent(in), optional :: x(*)
      real(c_double), intent(in), optional :: y(*)
      real(c_double), intent(in), optional :: dipoles(*)
      real(c_double), intent(inout), optional :: strengths(*)
      integer(c_int32_t) :: fermik_oscillator_strengths
    end function

    ! The real part of the dielectric matrix `out` (auxiliary, auxiliary), at a complex frequency in hartree.
    ! Off the imaginary axis, its poles are broadened by 1e-4.
    !
    ! It is `eps[P, P'] = delta[P, P'] + sum of d[i, a] M[P, i, a] M[P', i, a]`. At the frequency i w, a pair with
    ! the gap g has d = 4 g / (g^2 + w^2), or half that with two spins.
    !
    ! `beta` is the tensor of the second spin, or NULL for a closed shell. `energies` (spins, orbitals) is on
    ! the host. `window` is the range of orbitals that screen; NULL gives all.
    function fermik_dielectric(context, tensor, beta, energies, window, real_part, &
        imaginary_part, out, flags) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: tensor
      type(c_ptr), value :: beta
      real(c_double), intent(in), optional :: energies(*)
      integer(c_int64_t), intent(in), optional :: window(*)
      real(c_double), value :: real_part
      real(c_double), value :: imaginary_part
      real(c_double), intent(inout), optional :: out(*)
      integer(c_int32_t), value :: flags
      integer(c_int32_t) :: fermik_dielectric
    end function

    ! The RPA correlation energy on a grid of `points` frequencies, such as 40. See `fermik_dielectric`.
    ! It is the integral of `ln det eps(i w) - trace(eps(i w) - 1)` over w > 0, divided by 2 pi.
    function fermik_rpa_energy(context, tensor, beta, energies, window, points, &
        energy) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: tensor
      type(c_ptr), value :: beta
      real(c_double), intent(in), optional :: energies(*)
      integer(c_int64_t), intent(in), optional :: window(*)
      integer(c_int64_t), value :: points
      real(c_double), intent(inout), optional :: energy
      integer(c_int32_t) :: fermik_rpa_energy
    end function

    ! The self-energy of a range of `levels`; NULL gives the window's, below the tensor's `last`. See
    ! `fermik_dielectric`. The integral has `points` frequencies, between which the screened interaction is
    ! interpolated to a relative `tolerance`. Zeros give 100 and 1e-11.
    function fermik_self_energy_create(context, tensor, beta, energies, window, levels, &
        points, tolerance, out) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: tensor
      type(c_ptr), value :: beta
      real(c_double), intent(in), optional :: energies(*)
      integer(c_int64_t), intent(in), optional :: window(*)
      integer(c_int64_t), intent(in), optional :: levels(*)
      integer(c_int64_t), value :: points
      real(c_double), value :: tolerance
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_self_energy_create
    end function

    ! Ends a self-energy. NULL is allowed.
    subroutine fermik_self_energy_destroy(sigma) bind(C)
      import
      type(c_ptr), value :: sigma
    end subroutine

    ! Fills `info`.
    function fermik_self_energy_describe(sigma, info) bind(C)
      import
      type(c_ptr), value :: sigma
      type(fermik_self_energy_info), intent(inout), optional :: info
      integer(c_int32_t) :: fermik_self_energy_describe
    end function

    ! Copies `z` (energies, 2) and the `values` (levels, energies, 2) of spin 0 or 1 to the host, as real and
    ! imaginary parts.
    function fermik_self_energy_values(sigma, spin, z, values) bind(C)
      import
      type(c_ptr), value :: sigma
      integer(c_int64_t), value :: spin
      real(c_double), intent(inout), optional :: z(*)
      real(c_double), intent(inout), optional :: values(*)
      integer(c_int32_t) :: fermik_self_energy_values
    end function

    ! Solves `E = e + shift + Re sigma(E)` for each level of spin 0 or 1. The mean-field `energies` e, the
    ! `shifts` (exchange self-energy less vxc) and `out` have one entry a level, on the host. Unless
    ! `linearized` is 0, it takes one Newton step from e.
    function fermik_quasi_particles(sigma, spin, energies, shifts, linearized, out) bind(C)
      import
      type(c_ptr), value :: sigma
      integer(c_int64_t), value :: spin
      real(c_double), intent(in), optional :: energies(*)
      real(c_double), intent(in), optional :: shifts(*)
      integer(c_int32_t), value :: linearized
      type(fermik_quasi_particle), intent(inout), optional :: out(*)
      integer(c_int32_t) :: fermik_quasi_particles
    end function

    ! Copies `m` (auxiliary, last, orbitals), with strides as in `fermik_transform`, and waits.
    !
    ! Quasi-particle levels and the BSE window must lie below `last`; screening may use all orbitals.
    ! `memory` is the device's bytes for the tensor and the work on it, or 0 for 80% of what is free. A tensor
    ! that needs over three quarters of them streams through the GPU from the host.
    !
    ! A `team` divides the tensor; NULL leaves it on the context. Each of its ranks gives the whole input, makes
    ! every call on the tensor, and gets the whole result.
    function fermik_tensor_create(context, auxiliary, last, orbitals, occupied, m, &
        strides, memory, team, flags, out) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int64_t), value :: auxiliary
      integer(c_int64_t), value :: last
      integer(c_int64_t), value :: orbitals
      integer(c_int64_t), value :: occupied
      real(c_double), intent(in), optional :: m(*)
      integer(c_int64_t), intent(in), optional :: strides(*)
      integer(c_int64_t), value :: memory
      type(c_ptr), value :: team
      integer(c_int32_t), value :: flags
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_tensor_create
    end function

    ! Starts the tensor `C^T T[P] C` for `coefficients` C (atomic, orbitals), with strides as in
    ! `fermik_transform`. See `fermik_tensor_create` for the rest.
    function fermik_tensor_builder_create(context, auxiliary, last, orbitals, occupied, atomic, &
        coefficients, strides, memory, team, flags, out) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int64_t), value :: auxiliary
      integer(c_int64_t), value :: last
      integer(c_int64_t), value :: orbitals
      integer(c_int64_t), value :: occupied
      integer(c_int64_t), value :: atomic
      real(c_double), intent(in), optional :: coefficients(*)
      integer(c_int64_t), intent(in), optional :: strides(*)
      integer(c_int64_t), value :: memory
      type(c_ptr), value :: team
      integer(c_int32_t), value :: flags
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_tensor_builder_create
    end function

    ! Adds the next `integrals` T (count, atomic (atomic + 1) / 2): lower triangles, row by row. They may be
    ! all at once. It waits. After an error, none of them counts.
    function fermik_tensor_builder_push(context, builder, count, integrals, flags) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: builder
      integer(c_int64_t), value :: count
      real(c_double), intent(in), optional :: integrals(*)
      integer(c_int32_t), value :: flags
      integer(c_int32_t) :: fermik_tensor_builder_push
    end function

    ! Gives the tensor, or fails if rows are missing. Either way, the builder can then only be destroyed.
    function fermik_tensor_builder_finish(builder, out) bind(C)
      import
      type(c_ptr), value :: builder
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_tensor_builder_finish
    end function

    ! Ends a builder. NULL is allowed.
    subroutine fermik_tensor_builder_destroy(builder) bind(C)
      import
      type(c_ptr), value :: builder
    end subroutine

    ! Ends a tensor. Operators that were made from it stay valid. NULL is allowed.
    subroutine fermik_tensor_destroy(tensor) bind(C)
      import
      type(c_ptr), value :: tensor
    end subroutine

    ! Fills `info`.
    function fermik_tensor_describe(tensor, info) bind(C)
      import
      type(c_ptr), value :: tensor
      type(fermik_tensor_info), intent(inout), optional :: info
      integer(c_int32_t) :: fermik_tensor_describe
    end function

    ! Writes `M[:, first, second]` to `out`, with strides as in `fermik_transform`. A range of orbitals is
    ! `{start, stop}` on the host, here and elsewhere; NULL gives all that the tensor holds.
    function fermik_tensor_read(context, tensor, first, second, out, strides, &
        flags) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: tensor
      integer(c_int64_t), intent(in), optional :: first(*)
      integer(c_int64_t), intent(in), optional :: second(*)
      real(c_double), intent(inout), optional :: out(*)
      integer(c_int64_t), intent(in), optional :: strides(*)
      integer(c_int32_t), value :: flags
      integer(c_int32_t) :: fermik_tensor_read
    end function

    ! `M[P', p, q] = sum of M[P, p, q] rotation[P, P']`, with strides as in `fermik_transform`. It waits.
    ! Operators that were made before keep the old tensor.
    function fermik_tensor_rotate(context, tensor, rotation, strides, flags) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: tensor
      real(c_double), intent(in), optional :: rotation(*)
      integer(c_int64_t), intent(in), optional :: strides(*)
      integer(c_int32_t), value :: flags
      integer(c_int32_t) :: fermik_tensor_rotate
    end function

    ! The exchange self-energy `out` (levels, levels) among a range of `levels`; NULL gives all.
    ! Entry (p, q) is minus the sum of `M[P, p, i] M[P, q, i]` over P and the occupied i.
    function fermik_tensor_exchange(context, tensor, levels, out, flags) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: tensor
      integer(c_int64_t), intent(in), optional :: levels(*)
      real(c_double), intent(inout), optional :: out(*)
      integer(c_int32_t), value :: flags
      integer(c_int32_t) :: fermik_tensor_exchange
    end function

    ! Inverts `count` matrices of order `n`. Element (i, j) of matrix m is `a[m * stride + i * row_stride + j]`.
    !
    ! With `out` NULL or `a`, it works in place and leaves a failed matrix as it was; otherwise that gives
    ! NaN. The determinants are `sign * exp(logabsdet)`. `sign`, `logabsdet` and `status` hold `count`
    ! elements, and may be NULL. It returns the status of the first matrix that failed.
    !
    ! Flags: `FERMIK_TRANSPOSE`, `FERMIK_NO_WIDEN`, `FERMIK_NO_CHECK`, `FERMIK_HOST_ARRAYS`.
    function fermik_inverse(context, scalar, flags, n, count, a, &
        row_stride, stride, out, out_row_stride, out_stride, sign, &
        logabsdet, status) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int32_t), value :: scalar
      integer(c_int32_t), value :: flags
      integer(c_int64_t), value :: n
      integer(c_int64_t), value :: count
      type(*), intent(inout), optional :: a(*)
      integer(c_int64_t), value :: row_stride
      integer(c_int64_t), value :: stride
      type(*), intent(inout), optional :: out(*)
      integer(c_int64_t), value :: out_row_stride
      integer(c_int64_t), value :: out_stride
      type(*), intent(inout), optional :: sign(*)
      real(c_double), intent(inout), optional :: logabsdet(*)
      integer(c_int32_t), intent(inout), optional :: status(*)
      integer(c_int32_t) :: fermik_inverse
    end function

    ! `fermik_inverse` for matrices at separate addresses. The lists `a` and `out` are on the device too,
    ! and the addresses in them are not checked. With `out` NULL or `a`, it works in place.
    !
    ! Flags: `FERMIK_TRANSPOSE`, `FERMIK_NO_WIDEN`, `FERMIK_NO_CHECK`.
    function fermik_inverse_listed(context, scalar, flags, n, count, a, &
        row_stride, out, out_row_stride, sign, logabsdet, status) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int32_t), value :: scalar
      integer(c_int32_t), value :: flags
      integer(c_int64_t), value :: n
      integer(c_int64_t), value :: count
      type(c_ptr), intent(in), optional :: a(*)
      integer(c_int64_t), value :: row_stride
      type(c_ptr), intent(in), optional :: out(*)
      integer(c_int64_t), value :: out_row_stride
      type(*), intent(inout), optional :: sign(*)
      real(c_double), intent(inout), optional :: logabsdet(*)
      integer(c_int32_t), intent(inout), optional :: status(*)
      integer(c_int32_t) :: fermik_inverse_listed
    end function

    ! The determinants of `fermik_inverse` at a third of the work. It does not wait, and a failed matrix
    ! is no error: a singular one gets sign 0 and minus infinity, and one that is not finite gets NaN.
    !
    ! Flags: `FERMIK_NO_WIDEN`, `FERMIK_HOST_ARRAYS`.
    function fermik_slogdet(context, scalar, flags, n, count, a, &
        row_stride, stride, sign, logabsdet, status) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int32_t), value :: scalar
      integer(c_int32_t), value :: flags
      integer(c_int64_t), value :: n
      integer(c_int64_t), value :: count
      type(*), intent(in), optional :: a(*)
      integer(c_int64_t), value :: row_stride
      integer(c_int64_t), value :: stride
      type(*), intent(inout), optional :: sign(*)
      real(c_double), intent(inout), optional :: logabsdet(*)
      integer(c_int32_t), intent(inout), optional :: status(*)
      integer(c_int32_t) :: fermik_slogdet
    end function

    ! Orthonormalises the `vectors` in every block, with R's diagonal positive, and waits. A vector that is
    ! zero in a block, or depends on the earlier ones, gives `FERMIK_DEPENDENT`.
    !
    ! 0 gives the default of each option. `storage` is the vectors' type, or `FERMIK_I16` for
    ! `FERMIK_COMPLEX_F32` vectors. `passes` forces so many passes of Cholesky QR, instead of as many as each
    ! block needs. `scale` is what 32767 stands for in a 16-bit V, instead of V's largest real or imaginary part.
    function fermik_prolongator_create(context, geometry, vectors, storage, passes, scale, &
        out) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: geometry
      type(fermik_fields), intent(in), optional :: vectors
      integer(c_int32_t), value :: storage
      integer(c_int64_t), value :: passes
      real(c_double), value :: scale
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_prolongator_create
    end function

    ! `fermik_prolongator_create` where each of the `ranks` has a sub-lattice. Here and in
    ! `fermik_prolongator_rebuild` they agree on the scale of a 16-bit V, and fail together. Other calls are local.
    function fermik_prolongator_create_on_ranks(context, geometry, vectors, storage, passes, scale, &
        ranks, out) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: geometry
      type(fermik_fields), intent(in), optional :: vectors
      integer(c_int32_t), value :: storage
      integer(c_int64_t), value :: passes
      real(c_double), value :: scale
      type(c_ptr), value :: ranks
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_prolongator_create_on_ranks
    end function

    ! Orthonormalises as many new `vectors` in the same memory, and waits. If one of them is dependent or not
    ! finite, the prolongator refuses other work until a later rebuild succeeds.
    function fermik_prolongator_rebuild(context, prolongator, vectors) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: prolongator
      type(fermik_fields), intent(in), optional :: vectors
      integer(c_int32_t) :: fermik_prolongator_rebuild
    end function

    ! The size and the place of a prolongator, and the sizes of its geometry. Each may be NULL.
    function fermik_prolongator_describe(prolongator, info, geometry) bind(C)
      import
      type(c_ptr), value :: prolongator
      type(fermik_prolongator_info), intent(inout), optional :: info
      type(fermik_geometry_info), intent(inout), optional :: geometry
      integer(c_int32_t) :: fermik_prolongator_describe
    end function

    ! Writes V as fine fields, in their precision or, from 16-bit storage, also as its integers. In QUDA's V,
    ! the vectors are faster than the components: `strides[3]` is `count` times `strides[0]`.
    function fermik_prolongator_vectors(context, prolongator, out) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: prolongator
      type(fermik_fields), intent(in), optional :: out
      integer(c_int32_t) :: fermik_prolongator_vectors
    end function

    ! `fine = V coarse` for any number of right-hand sides. A coarse site has the components (chiralities,
    ! vectors). With one `parity`, `fine` holds only those sites.
    function fermik_prolong(context, prolongator, coarse, fine, parity) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: prolongator
      type(fermik_fields), intent(in), optional :: coarse
      type(fermik_fields), intent(in), optional :: fine
      integer(c_int32_t), value :: parity
      integer(c_int32_t) :: fermik_prolong
    end function

    ! `coarse = V^H fine`, the adjoint of `fermik_prolong`.
    function fermik_restrict(context, prolongator, fine, coarse, parity) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: prolongator
      type(fermik_fields), intent(in), optional :: fine
      type(fermik_fields), intent(in), optional :: coarse
      integer(c_int32_t), value :: parity
      integer(c_int32_t) :: fermik_restrict
    end function

    ! The relative errors of `V V^H b = b`, for the worst of the `vectors` b that V was made from, and of
    ! `V^H V = 1`. Both should be at the rounding of the storage, and each may be NULL. It waits.
    function fermik_prolongator_self_check(context, prolongator, vectors, reproduction, orthonormality) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: prolongator
      type(fermik_fields), intent(in), optional :: vectors
      real(c_double), intent(inout), optional :: reproduction
      real(c_double), intent(inout), optional :: orthonormality
      integer(c_int32_t) :: fermik_prolongator_self_check
    end function

    ! Ends a prolongator. NULL is allowed.
    subroutine fermik_prolongator_destroy(prolongator) bind(C)
      import
      type(c_ptr), value :: prolongator
    end subroutine

    ! Describes `data` (count, sites, components) without gaps, which is QUDA's SPACE_SPIN_COLOR order.
    ! `data` may be NULL if `list` is set afterwards. The factors' strides are set to have no gaps.
    function fermik_fields_site_major(scalar, count, sites, components, data, out) bind(C)
      import
      integer(c_int32_t), value :: scalar
      integer(c_int64_t), value :: count
      integer(c_int64_t), value :: sites
      integer(c_int64_t), value :: components
      type(c_ptr), value :: data
      type(fermik_fields), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_fields_site_major
    end function

    ! Describes `data` (count, halves, components, sites / halves + padding), which is QUDA's FLOAT2 order.
    ! A field of one parity has one half. The rest is as in `fermik_fields_site_major`.
    function fermik_fields_float2(scalar, count, halves, sites, components, padding, &
        data, out) bind(C)
      import
      integer(c_int32_t), value :: scalar
      integer(c_int64_t), value :: count
      integer(c_int64_t), value :: halves
      integer(c_int64_t), value :: sites
      integer(c_int64_t), value :: components
      integer(c_int64_t), value :: padding
      type(c_ptr), value :: data
      type(fermik_fields), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_fields_float2
    end function

    ! Tiles a lattice of `extents` (dimensions) by boxes with the edges `block` (dimensions), both on the host.
    ! The last axis is fastest, so QUDA's lattice is {t, z, y, x}.
    !
    ! `spin_block` is the spins of one chirality: 2 for Wilson fields, and 1 for coarse and Laplace fields.
    ! With 0, for staggered fields, the chirality is the parity of the site.
    function fermik_geometry_boxes(dimensions, extents, block, order, spins, colours, &
        spin_block, out) bind(C)
      import
      integer(c_int64_t), value :: dimensions
      integer(c_int64_t), intent(in), optional :: extents(*)
      integer(c_int64_t), intent(in), optional :: block(*)
      integer(c_int32_t), value :: order
      integer(c_int64_t), value :: spins
      integer(c_int64_t), value :: colours
      integer(c_int64_t), value :: spin_block
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_geometry_boxes
    end function

    ! The caller's own aggregates: `coarse_to_fine` (sites), on the host, is a permutation of the fine sites in
    ! which each of the `coarse_sites` is one run. The first half of the fine sites counts as even.
    function fermik_geometry_from_map(sites, coarse_to_fine, coarse_sites, spins, colours, spin_block, &
        out) bind(C)
      import
      integer(c_int64_t), value :: sites
      integer(c_int64_t), intent(in), optional :: coarse_to_fine(*)
      integer(c_int64_t), value :: coarse_sites
      integer(c_int64_t), value :: spins
      integer(c_int64_t), value :: colours
      integer(c_int64_t), value :: spin_block
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_geometry_from_map
    end function

    ! The sizes of a geometry.
    function fermik_geometry_describe(geometry, info) bind(C)
      import
      type(c_ptr), value :: geometry
      type(fermik_geometry_info), intent(inout), optional :: info
      integer(c_int32_t) :: fermik_geometry_describe
    end function

    ! Ends a geometry. Prolongators keep their own copies. NULL is allowed.
    subroutine fermik_geometry_destroy(geometry) bind(C)
      import
      type(c_ptr), value :: geometry
    end subroutine

    ! Describes what `fermik_orbitals_read` would build, without reading any coefficients.
    function fermik_orbitals_plan(path, options, info) bind(C)
      import
      character(kind=c_char), intent(in), optional :: path(*)
      type(fermik_read_options), intent(in), optional :: options
      type(fermik_orbitals_info), intent(inout), optional :: info
      integer(c_int32_t) :: fermik_orbitals_plan
    end function

    ! The `count` of twists that a file has for the supercell of `options`. The first `capacity` go to
    ! `vectors` (capacity, 3), and `complete` gets 1 for those that have all their k-points.
    function fermik_orbitals_twists(path, options, capacity, vectors, complete, count) bind(C)
      import
      character(kind=c_char), intent(in), optional :: path(*)
      type(fermik_read_options), intent(in), optional :: options
      integer(c_int64_t), value :: capacity
      real(c_double), intent(inout), optional :: vectors(*)
      integer(c_int32_t), intent(inout), optional :: complete(*)
      integer(c_int64_t), intent(inout), optional :: count
      integer(c_int32_t) :: fermik_orbitals_twists
    end function

    ! Writes the orbitals with their whole table as an HDF5 file. If that fails, an old file stays as it was.
    function fermik_orbitals_save(context, orbitals, path) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: orbitals
      character(kind=c_char), intent(in), optional :: path(*)
      integer(c_int32_t) :: fermik_orbitals_save
    end function

    ! Restores what `fermik_orbitals_save` wrote, bit for bit, on the context's device.
    function fermik_orbitals_load(context, path, out) bind(C)
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in), optional :: path(*)
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_orbitals_load
    end function

    ! Writes the table as QMCPACK's coefficient file. `alignment` must be that of QMCPACK's build: 64 bytes
    ! with AVX-512, and otherwise 32.
    function fermik_orbitals_save_qmcpack(context, orbitals, path, alignment) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: orbitals
      character(kind=c_char), intent(in), optional :: path(*)
      integer(c_int64_t), value :: alignment
      integer(c_int32_t) :: fermik_orbitals_save_qmcpack
    end function

    ! Writes the file name under which QMCPACK keeps the coefficients of its orbital set `name`, with a
    ! final zero, into the `capacity` bytes of `out`.
    function fermik_orbitals_qmcpack_name(path, options, name, capacity, out) bind(C)
      import
      character(kind=c_char), intent(in), optional :: path(*)
      type(fermik_read_options), intent(in), optional :: options
      character(kind=c_char), intent(in), optional :: name(*)
      integer(c_int64_t), value :: capacity
      character(kind=c_char), intent(inout), optional :: out(*)
      integer(c_int32_t) :: fermik_orbitals_qmcpack_name
    end function

    ! The number of bytes that `fermik_orbitals_to_bytes` writes.
    function fermik_orbitals_byte_len(context, orbitals, bytes) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: orbitals
      integer(c_int64_t), intent(inout), optional :: bytes
      integer(c_int32_t) :: fermik_orbitals_byte_len
    end function

    ! Writes the orbitals with their whole table to the host's memory, as for a broadcast.
    function fermik_orbitals_to_bytes(context, orbitals, bytes, out) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: orbitals
      integer(c_int64_t), value :: bytes
      type(*), intent(inout), optional :: out(*)
      integer(c_int32_t) :: fermik_orbitals_to_bytes
    end function

    ! Restores what `fermik_orbitals_to_bytes` wrote, on the context's device. Damage is refused.
    function fermik_orbitals_from_bytes(context, bytes, data, out) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int64_t), value :: bytes
      type(*), intent(in), optional :: data(*)
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_orbitals_from_bytes
    end function

    ! The default options for `fermik_orbitals_read`.
    function fermik_read_defaults() bind(C)
      import
      type(fermik_read_options) :: fermik_read_defaults
    end function

    ! Builds orbitals from an ESHDF file, as QMCPACK's converters write it. `options` may be NULL.
    function fermik_orbitals_read(context, path, options, out) bind(C)
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in), optional :: path(*)
      type(fermik_read_options), intent(in), optional :: options
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_orbitals_read
    end function

    ! `fermik_orbitals_read` on all `ranks`, which divide the building. Each gets the same bits as one process, and
    ! those of one node share a host table. Calls on the orbitals are local.
    function fermik_orbitals_read_on_ranks(context, path, options, ranks, out) bind(C)
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in), optional :: path(*)
      type(fermik_read_options), intent(in), optional :: options
      type(c_ptr), value :: ranks
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_orbitals_read_on_ranks
    end function

    ! `fermik_orbitals_read` with the table of QMCPACK's file `coefficients`. A stale file is refused.
    function fermik_orbitals_from_qmcpack(context, path, options, coefficients, out) bind(C)
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in), optional :: path(*)
      type(fermik_read_options), intent(in), optional :: options
      character(kind=c_char), intent(in), optional :: coefficients(*)
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_orbitals_from_qmcpack
    end function

    ! Tabulates bands from their `values` (bands, grid[0], grid[1], grid[2]) on an even grid over the cell.
    ! The values include the Bloch factor.
    !
    ! On the host are `lattice` (3, 3), `grid` (3), the reduced `kpoints` (bands, 3) or NULL for zero, and
    ! the supercell's `tile` (3, 3) or NULL. The orbitals are complex, unless real values are given at
    ! k-points of components 0 or 1/2. `ranks` is NULL, or as in `fermik_orbitals_read_on_ranks`; each then
    ! gives the same bands.
    !
    ! Flags: `FERMIK_HOST_ARRAYS`, and `FERMIK_REAL_ORBITALS` or `FERMIK_COMPLEX_ORBITALS`.
    function fermik_orbitals_from_grid(context, scalar, flags, lattice, bands, grid, &
        values, kpoints, tile, table, ranks, out) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int32_t), value :: scalar
      integer(c_int32_t), value :: flags
      real(c_double), intent(in), optional :: lattice(*)
      integer(c_int64_t), value :: bands
      integer(c_int64_t), intent(in), optional :: grid(*)
      type(*), intent(in), optional :: values(*)
      real(c_double), intent(in), optional :: kpoints(*)
      integer(c_int32_t), intent(in), optional :: tile(*)
      integer(c_int32_t), value :: table
      type(c_ptr), value :: ranks
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_orbitals_from_grid
    end function

    ! Tabulates bands from their `coefficients` (bands, waves) at the `gvectors` (waves, 3), which are on
    ! the host. The grid is `grid`, or if that is NULL, follows from `meshfactor`. The orbitals are complex
    ! by default. The rest is as in `fermik_orbitals_from_grid`.
    function fermik_orbitals_from_plane_waves(context, scalar, flags, lattice, bands, waves, &
        gvectors, coefficients, meshfactor, grid, kpoints, tile, &
        table, ranks, out) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int32_t), value :: scalar
      integer(c_int32_t), value :: flags
      real(c_double), intent(in), optional :: lattice(*)
      integer(c_int64_t), value :: bands
      integer(c_int64_t), value :: waves
      integer(c_int32_t), intent(in), optional :: gvectors(*)
      type(*), intent(in), optional :: coefficients(*)
      real(c_double), value :: meshfactor
      integer(c_int64_t), intent(in), optional :: grid(*)
      real(c_double), intent(in), optional :: kpoints(*)
      integer(c_int32_t), intent(in), optional :: tile(*)
      integer(c_int32_t), value :: table
      type(c_ptr), value :: ranks
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_orbitals_from_plane_waves
    end function

    ! The `count` lowest orbitals. They share the table.
    function fermik_orbitals_lowest(context, orbitals, count, out) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: orbitals
      integer(c_int64_t), value :: count
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_orbitals_lowest
    end function

    ! The orbitals from `start` up to, but without, `stop`. They share the table.
    function fermik_orbitals_subset(context, orbitals, start, stop, out) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: orbitals
      integer(c_int64_t), value :: start
      integer(c_int64_t), value :: stop
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_orbitals_subset
    end function

    ! Ends a set of orbitals. Its table lives on while subsets or walkers use it. NULL is allowed.
    subroutine fermik_orbitals_destroy(orbitals) bind(C)
      import
      type(c_ptr), value :: orbitals
    end subroutine

    ! Fills `info`.
    function fermik_orbitals_describe(orbitals, info) bind(C)
      import
      type(c_ptr), value :: orbitals
      type(fermik_orbitals_info), intent(inout), optional :: info
      integer(c_int32_t) :: fermik_orbitals_describe
    end function

    ! Estimates the relative RMS errors of the values, gradients and Laplacians. Each may be NULL.
    function fermik_orbitals_interpolation_error(context, orbitals, value, gradient, laplacian) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: orbitals
      real(c_double), intent(inout), optional :: value
      real(c_double), intent(inout), optional :: gradient
      real(c_double), intent(inout), optional :: laplacian
      integer(c_int32_t) :: fermik_orbitals_interpolation_error
    end function

    ! The values at `positions` (points, 3), in bohr and in any cell, into `out` (points, n).
    !
    ! `scalar` is complex exactly if the orbitals are; its precision need not be the table's. The rows of
    ! `out` lie `row_stride` elements apart. A position that is not finite gives NaN.
    function fermik_orbitals_values(context, orbitals, scalar, points, positions, out, &
        row_stride) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: orbitals
      integer(c_int32_t), value :: scalar
      integer(c_int64_t), value :: points
      real(c_double), intent(in), optional :: positions(*)
      type(*), intent(inout), optional :: out(*)
      integer(c_int64_t), value :: row_stride
      integer(c_int32_t) :: fermik_orbitals_values
    end function

    ! `fermik_orbitals_values` with `out` (points, 5, n): the value, the gradient and the Laplacian.
    function fermik_orbitals_vgl(context, orbitals, scalar, points, positions, out, &
        row_stride) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: orbitals
      integer(c_int32_t), value :: scalar
      integer(c_int64_t), value :: points
      real(c_double), intent(in), optional :: positions(*)
      type(*), intent(inout), optional :: out(*)
      integer(c_int64_t), value :: row_stride
      integer(c_int32_t) :: fermik_orbitals_vgl
    end function

    ! `fermik_orbitals_values` with `out` (points, 13, n): the value, the gradient and the 3 x 3 Hessian.
    function fermik_orbitals_vgh(context, orbitals, scalar, points, positions, out, &
        row_stride) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: orbitals
      integer(c_int32_t), value :: scalar
      integer(c_int64_t), value :: points
      real(c_double), intent(in), optional :: positions(*)
      type(*), intent(inout), optional :: out(*)
      integer(c_int64_t), value :: row_stride
      integer(c_int32_t) :: fermik_orbitals_vgh
    end function

    ! `fermik_orbitals_vgh` with `out` (points, 40, n), which ends in the 3 x 3 x 3 third derivatives.
    function fermik_orbitals_vghgh(context, orbitals, scalar, points, positions, out, &
        row_stride) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: orbitals
      integer(c_int32_t), value :: scalar
      integer(c_int64_t), value :: points
      real(c_double), intent(in), optional :: positions(*)
      type(*), intent(inout), optional :: out(*)
      integer(c_int64_t), value :: row_stride
      integer(c_int32_t) :: fermik_orbitals_vghgh
    end function

    ! The ratios of virtual particles: the orbitals at `positions` (walkers, points, 3), times each
    ! walker's row of `rows` (walkers, n), summed into `out` (walkers, points).
    function fermik_orbitals_ratios(context, orbitals, scalar, walkers, points, positions, &
        rows, row_stride, out) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: orbitals
      integer(c_int32_t), value :: scalar
      integer(c_int64_t), value :: walkers
      integer(c_int64_t), value :: points
      real(c_double), intent(in), optional :: positions(*)
      type(*), intent(in), optional :: rows(*)
      integer(c_int64_t), value :: row_stride
      type(*), intent(inout), optional :: out(*)
      integer(c_int32_t) :: fermik_orbitals_ratios
    end function

    ! `fermik_orbitals_ratios` where walker w has `counts[w]` points. `counts` is on the host.
    ! `positions` (total, 3) and `out` (total) hold the points walker by walker.
    function fermik_orbitals_ragged_ratios(context, orbitals, scalar, walkers, counts, positions, &
        rows, row_stride, out) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: orbitals
      integer(c_int32_t), value :: scalar
      integer(c_int64_t), value :: walkers
      integer(c_int64_t), intent(in), optional :: counts(*)
      real(c_double), intent(in), optional :: positions(*)
      type(*), intent(in), optional :: rows(*)
      integer(c_int64_t), value :: row_stride
      type(*), intent(inout), optional :: out(*)
      integer(c_int32_t) :: fermik_orbitals_ragged_ratios
    end function

    ! One trial move a walker, in one pass over the table: the orbitals at `positions` (walkers, 3) as
    ! `vgl` (walkers, 5, n), and from `rows` (walkers, n) the `ratio` (walkers) and the `gradient`
    ! (walkers, 3) of the new determinant's logarithm. `ratio` and `gradient` may be NULL.
    function fermik_orbitals_vgl_ratio(context, orbitals, scalar, walkers, positions, rows, &
        row_stride, vgl, vgl_row_stride, ratio, gradient) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: orbitals
      integer(c_int32_t), value :: scalar
      integer(c_int64_t), value :: walkers
      real(c_double), intent(in), optional :: positions(*)
      type(*), intent(in), optional :: rows(*)
      integer(c_int64_t), value :: row_stride
      type(*), intent(inout), optional :: vgl(*)
      integer(c_int64_t), value :: vgl_row_stride
      type(*), intent(inout), optional :: ratio(*)
      type(*), intent(inout), optional :: gradient(*)
      integer(c_int32_t) :: fermik_orbitals_vgl_ratio
    end function

    ! Copies a `collective`; nothing is sent yet. Give it a communicator of its own, as from `MPI_Comm_dup`. No
    ! message exceeds `chunk_bytes`, which all ranks must choose alike; 0 gives the largest, 1 GiB.
    !
    ! Every rank must make each call that is given these ranks, or a tensor or operator that was made with them, in
    ! the same order, except `_describe` and `_destroy`. If one fails, the others return `FERMIK_RANK_FAILED`.
    function fermik_ranks_create(collective, chunk_bytes, out) bind(C)
      import
      type(fermik_collective), intent(in), optional :: collective
      integer(c_int64_t), value :: chunk_bytes
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_ranks_create
    end function

    ! Tells all ranks whether a step of the caller's own has failed on one. `failure` is its message, or NULL for
    ! success. A rank that gives one gets `FERMIK_BAD_ARGUMENT`, and the others `FERMIK_RANK_FAILED`.
    function fermik_ranks_agree(ranks, failure) bind(C)
      import
      type(c_ptr), value :: ranks
      character(kind=c_char), intent(in), optional :: failure(*)
      integer(c_int32_t) :: fermik_ranks_agree
    end function

    ! Ends ranks. What was made with them stays valid. NULL is allowed.
    subroutine fermik_ranks_destroy(ranks) bind(C)
      import
      type(c_ptr), value :: ranks
    end subroutine

    ! The context's device, which should be the quickest, and `count` more `devices`, on each of the `ranks` or,
    ! for NULL, in this process alone. A GPU may be named twice. The host works with the context's threads, less one
    ! for each GPU.
    !
    ! `speeds` (1 + count) are relative, the context's first. With NULL they are measured, and then a slow host
    ! gets no work, and a small tensor stays on the context's device. Both lists are on the host.
    function fermik_team_create(context, count, devices, speeds, ranks, out) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int64_t), value :: count
      integer(c_int32_t), intent(in), optional :: devices(*)
      real(c_double), intent(in), optional :: speeds(*)
      type(c_ptr), value :: ranks
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_team_create
    end function

    ! The number of devices that help this rank's context, and the number of ranks. Each may be NULL.
    function fermik_team_describe(team, helpers, ranks) bind(C)
      import
      type(c_ptr), value :: team
      integer(c_int64_t), intent(inout), optional :: helpers
      integer(c_int64_t), intent(inout), optional :: ranks
      integer(c_int32_t) :: fermik_team_describe
    end function

    ! Ends a team. Its tensors stay valid. NULL is allowed.
    subroutine fermik_team_destroy(team) bind(C)
      import
      type(c_ptr), value :: team
    end subroutine

    ! Turns each of `count` inverses of S into the inverse of S with `S[:, index[l]] = vectors[l]`.
    !
    ! `inverse` is (count, n, n), `index` (count, k) and `vectors` (count, k, n). With a stride of 0, all
    ! matrices share their indices or vectors. The new determinant over the old goes to `ratio`, which may
    ! overflow, and to `sign` and `logabsdet`, which cannot. These and `status` hold `count` elements,
    ! and may be NULL. A matrix that fails is left as it was, and the call returns the first such status.
    ! On a GPU, one of order above 32 may have changed if it held NaN, infinity or nearly overflowing entries.
    !
    ! Flags: `FERMIK_RATIO_ONLY`, `FERMIK_ONE_BASED`, `FERMIK_NO_CHECK`.
    function fermik_replace_columns(context, scalar, flags, n, k, count, &
        inverse, row_stride, stride, index, index_stride, vectors, &
        vectors_row_stride, vectors_stride, ratio, sign, logabsdet, status) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int32_t), value :: scalar
      integer(c_int32_t), value :: flags
      integer(c_int64_t), value :: n
      integer(c_int64_t), value :: k
      integer(c_int64_t), value :: count
      type(*), intent(inout), optional :: inverse(*)
      integer(c_int64_t), value :: row_stride
      integer(c_int64_t), value :: stride
      integer(c_int64_t), intent(in), optional :: index(*)
      integer(c_int64_t), value :: index_stride
      type(*), intent(in), optional :: vectors(*)
      integer(c_int64_t), value :: vectors_row_stride
      integer(c_int64_t), value :: vectors_stride
      type(*), intent(inout), optional :: ratio(*)
      type(*), intent(inout), optional :: sign(*)
      real(c_double), intent(inout), optional :: logabsdet(*)
      integer(c_int32_t), intent(inout), optional :: status(*)
      integer(c_int32_t) :: fermik_replace_columns
    end function

    ! `fermik_replace_columns` for `S[index[l], :] = vectors[l]`.
    function fermik_replace_rows(context, scalar, flags, n, k, count, &
        inverse, row_stride, stride, index, index_stride, vectors, &
        vectors_row_stride, vectors_stride, ratio, sign, logabsdet, status) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int32_t), value :: scalar
      integer(c_int32_t), value :: flags
      integer(c_int64_t), value :: n
      integer(c_int64_t), value :: k
      integer(c_int64_t), value :: count
      type(*), intent(inout), optional :: inverse(*)
      integer(c_int64_t), value :: row_stride
      integer(c_int64_t), value :: stride
      integer(c_int64_t), intent(in), optional :: index(*)
      integer(c_int64_t), value :: index_stride
      type(*), intent(in), optional :: vectors(*)
      integer(c_int64_t), value :: vectors_row_stride
      integer(c_int64_t), value :: vectors_stride
      type(*), intent(inout), optional :: ratio(*)
      type(*), intent(inout), optional :: sign(*)
      real(c_double), intent(inout), optional :: logabsdet(*)
      integer(c_int32_t), intent(inout), optional :: status(*)
      integer(c_int32_t) :: fermik_replace_rows
    end function

    ! `fermik_replace_columns` for `S[:, index[l]] += vectors[l]`. Repeated indices add up.
    function fermik_add_to_columns(context, scalar, flags, n, k, count, &
        inverse, row_stride, stride, index, index_stride, vectors, &
        vectors_row_stride, vectors_stride, ratio, sign, logabsdet, status) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int32_t), value :: scalar
      integer(c_int32_t), value :: flags
      integer(c_int64_t), value :: n
      integer(c_int64_t), value :: k
      integer(c_int64_t), value :: count
      type(*), intent(inout), optional :: inverse(*)
      integer(c_int64_t), value :: row_stride
      integer(c_int64_t), value :: stride
      integer(c_int64_t), intent(in), optional :: index(*)
      integer(c_int64_t), value :: index_stride
      type(*), intent(in), optional :: vectors(*)
      integer(c_int64_t), value :: vectors_row_stride
      integer(c_int64_t), value :: vectors_stride
      type(*), intent(inout), optional :: ratio(*)
      type(*), intent(inout), optional :: sign(*)
      real(c_double), intent(inout), optional :: logabsdet(*)
      integer(c_int32_t), intent(inout), optional :: status(*)
      integer(c_int32_t) :: fermik_add_to_columns
    end function

    ! Goes from `S[:, j] = orbitals[old_labels[j]]` to `S[:, j] = orbitals[new_labels[j]]`. Columns that
    ! survive are only permuted, so the work is that of the orbitals that enter.
    !
    ! The two lists of n labels are on the host, and serve all matrices. `orbitals` is (count, m, n): each
    ! orbital at each electron. The rest, with the flags, is as in `fermik_replace_columns`.
    function fermik_excite(context, scalar, flags, n, m, count, &
        inverse, row_stride, stride, old_labels, new_labels, orbitals, &
        orbitals_row_stride, orbitals_stride, ratio, sign, logabsdet, status) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int32_t), value :: scalar
      integer(c_int32_t), value :: flags
      integer(c_int64_t), value :: n
      integer(c_int64_t), value :: m
      integer(c_int64_t), value :: count
      type(*), intent(inout), optional :: inverse(*)
      integer(c_int64_t), value :: row_stride
      integer(c_int64_t), value :: stride
      integer(c_int64_t), intent(in), optional :: old_labels(*)
      integer(c_int64_t), intent(in), optional :: new_labels(*)
      type(*), intent(in), optional :: orbitals(*)
      integer(c_int64_t), value :: orbitals_row_stride
      integer(c_int64_t), value :: orbitals_stride
      type(*), intent(inout), optional :: ratio(*)
      type(*), intent(inout), optional :: sign(*)
      real(c_double), intent(inout), optional :: logabsdet(*)
      integer(c_int32_t), intent(inout), optional :: status(*)
      integer(c_int32_t) :: fermik_excite
    end function

    ! The determinants of `lists` excited lists of orbitals over that of the `reference`, without an update.
    !
    ! `reference` (n) and `excited` (lists, n) are on the host. `inverse` and `orbitals` are as in
    ! `fermik_excite`. `sign`, `logabsdet` and `status` are (count, lists), and may be NULL. As in
    ! `fermik_slogdet`, a zero is no error.
    !
    ! Flags: `FERMIK_ONE_BASED`.
    function fermik_excitation_ratios(context, scalar, flags, n, m, count, &
        inverse, row_stride, stride, reference, lists, excited, &
        orbitals, orbitals_row_stride, orbitals_stride, sign, logabsdet, status) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int32_t), value :: scalar
      integer(c_int32_t), value :: flags
      integer(c_int64_t), value :: n
      integer(c_int64_t), value :: m
      integer(c_int64_t), value :: count
      type(*), intent(in), optional :: inverse(*)
      integer(c_int64_t), value :: row_stride
      integer(c_int64_t), value :: stride
      integer(c_int64_t), intent(in), optional :: reference(*)
      integer(c_int64_t), value :: lists
      integer(c_int64_t), intent(in), optional :: excited(*)
      type(*), intent(in), optional :: orbitals(*)
      integer(c_int64_t), value :: orbitals_row_stride
      integer(c_int64_t), value :: orbitals_stride
      type(*), intent(inout), optional :: sign(*)
      real(c_double), intent(inout), optional :: logabsdet(*)
      integer(c_int32_t), intent(inout), optional :: status(*)
      integer(c_int32_t) :: fermik_excitation_ratios
    end function

    ! How far each of `count` inverses has drifted from its `matrix`, into `out` (count). It is the relative
    ! error of `inverse * matrix` on one vector, and costs three passes over them.
    function fermik_residual(context, scalar, n, count, inverse, row_stride, &
        stride, matrix, matrix_row_stride, matrix_stride, out) bind(C)
      import
      type(c_ptr), value :: context
      integer(c_int32_t), value :: scalar
      integer(c_int64_t), value :: n
      integer(c_int64_t), value :: count
      type(*), intent(in), optional :: inverse(*)
      integer(c_int64_t), value :: row_stride
      integer(c_int64_t), value :: stride
      type(*), intent(in), optional :: matrix(*)
      integer(c_int64_t), value :: matrix_row_stride
      integer(c_int64_t), value :: matrix_stride
      real(c_double), intent(inout), optional :: out(*)
      integer(c_int32_t) :: fermik_residual
    end function

    ! Sets when the context's updates count as singular: if they would amplify an inverse's relative error
    ! of `tolerance` to 1, or if their ratio is smaller in size than `least_ratio`. Both start as 0, which
    ! for the tolerance means 2e-12 in double precision and 1e-5 in single.
    function fermik_set_update_limits(context, tolerance, least_ratio) bind(C)
      import
      type(c_ptr), value :: context
      real(c_double), value :: tolerance
      real(c_double), value :: least_ratio
      integer(c_int32_t) :: fermik_set_update_limits
    end function

    ! The totals of the context's updates since it was made. On a GPU, it waits.
    function fermik_update_counts(context, counts) bind(C)
      import
      type(c_ptr), value :: context
      type(fermik_counts), intent(inout), optional :: counts
      integer(c_int32_t) :: fermik_update_counts
    end function

    ! The gradient of the determinant's logarithm for one electron where it is, into `out` (walkers, 3).
    function fermik_walkers_gradient(context, walkers, scalar, electron, out) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: walkers
      integer(c_int32_t), value :: scalar
      integer(c_int64_t), value :: electron
      type(*), intent(inout), optional :: out(*)
      integer(c_int32_t) :: fermik_walkers_gradient
    end function

    ! Proposes to move `electron` to `positions` (walkers, 3), and keeps the move for `fermik_walkers_accept`.
    ! It gives the `ratio` (walkers) of the determinants and the new `gradient` (walkers, 3). Each may be NULL.
    function fermik_walkers_propose(context, walkers, scalar, electron, positions, ratio, &
        gradient) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: walkers
      integer(c_int32_t), value :: scalar
      integer(c_int64_t), value :: electron
      real(c_double), intent(in), optional :: positions(*)
      type(*), intent(inout), optional :: ratio(*)
      type(*), intent(inout), optional :: gradient(*)
      integer(c_int32_t) :: fermik_walkers_propose
    end function

    ! What `fermik_walkers_propose` gives, and the new determinant's `laplacian` (walkers) over its value.
    ! It changes nothing. Each result may be NULL.
    function fermik_walkers_derivatives(context, walkers, scalar, electron, positions, ratio, &
        gradient, laplacian) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: walkers
      integer(c_int32_t), value :: scalar
      integer(c_int64_t), value :: electron
      real(c_double), intent(in), optional :: positions(*)
      type(*), intent(inout), optional :: ratio(*)
      type(*), intent(inout), optional :: gradient(*)
      type(*), intent(inout), optional :: laplacian(*)
      integer(c_int32_t) :: fermik_walkers_derivatives
    end function

    ! Commits the last proposal where `mask` (walkers) is not 0, or everywhere if that is NULL.
    !
    ! A move onto a node is refused and leaves its walker as it was. `made` (walkers) gets 1 where the
    ! move was made and 0 elsewhere, and may be NULL.
    function fermik_walkers_accept(context, walkers, mask, made) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: walkers
      integer(c_int8_t), intent(in), optional :: mask(*)
      integer(c_int8_t), intent(inout), optional :: made(*)
      integer(c_int32_t) :: fermik_walkers_accept
    end function

    ! Moves `electron` to `positions` (walkers, 3) without a proposal, as `fermik_walkers_accept` would.
    function fermik_walkers_move(context, walkers, electron, positions, mask, made) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: walkers
      integer(c_int64_t), value :: electron
      real(c_double), intent(in), optional :: positions(*)
      integer(c_int8_t), intent(in), optional :: mask(*)
      integer(c_int8_t), intent(inout), optional :: made(*)
      integer(c_int32_t) :: fermik_walkers_move
    end function

    ! The ratios of the determinants with `electron` at `positions` (walkers, points, 3), into `out`
    ! (walkers, points). Walkers outside `mask`, which may be NULL, are not evaluated and get 0.
    function fermik_walkers_ratios(context, walkers, scalar, electron, points, positions, &
        mask, out) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: walkers
      integer(c_int32_t), value :: scalar
      integer(c_int64_t), value :: electron
      integer(c_int64_t), value :: points
      real(c_double), intent(in), optional :: positions(*)
      integer(c_int8_t), intent(in), optional :: mask(*)
      type(*), intent(inout), optional :: out(*)
      integer(c_int32_t) :: fermik_walkers_ratios
    end function

    ! The ratios of the determinants with each of the `count` `electrons` in turn at `positions`
    ! (walkers, 3), into `out` (walkers, count). The list of electrons is on the host.
    function fermik_walkers_ratios_many(context, walkers, scalar, count, electrons, positions, &
        out) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: walkers
      integer(c_int32_t), value :: scalar
      integer(c_int64_t), value :: count
      integer(c_int64_t), intent(in), optional :: electrons(*)
      real(c_double), intent(in), optional :: positions(*)
      type(*), intent(inout), optional :: out(*)
      integer(c_int32_t) :: fermik_walkers_ratios_many
    end function

    ! Walkers at `positions` (count, n, 3), in bohr, which are never wrapped into a cell. It waits, and
    ! fails if a determinant is singular or a position not finite.
    function fermik_walkers_create(context, orbitals, count, positions, out) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: orbitals
      integer(c_int64_t), value :: count
      real(c_double), intent(in), optional :: positions(*)
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_walkers_create
    end function

    ! `count` walkers with their electrons spread uniformly over the supercell.
    function fermik_walkers_random(context, orbitals, count, seed, out) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: orbitals
      integer(c_int64_t), value :: count
      integer(c_int64_t), value :: seed
      type(c_ptr), intent(inout), optional :: out
      integer(c_int32_t) :: fermik_walkers_random
    end function

    ! Ends a batch of walkers. NULL is allowed.
    subroutine fermik_walkers_destroy(walkers) bind(C)
      import
      type(c_ptr), value :: walkers
    end subroutine

    ! Fills `info`.
    function fermik_walkers_describe(walkers, info) bind(C)
      import
      type(c_ptr), value :: walkers
      type(fermik_walkers_info), intent(inout), optional :: info
      integer(c_int32_t) :: fermik_walkers_describe
    end function

    ! Goes on with the random numbers of walkers that have made so many sweeps, as after a restart.
    function fermik_walkers_set_sweeps(walkers, sweeps) bind(C)
      import
      type(c_ptr), value :: walkers
      integer(c_int64_t), value :: sweeps
      integer(c_int32_t) :: fermik_walkers_set_sweeps
    end function

    ! Sets the residual above which an inverse is computed afresh. The default is 1e-8.
    function fermik_walkers_set_tolerance(walkers, tolerance) bind(C)
      import
      type(c_ptr), value :: walkers
      real(c_double), value :: tolerance
      integer(c_int32_t) :: fermik_walkers_set_tolerance
    end function

    ! Starts again from `positions` (count, n, 3), with any count. A failure leaves the walkers as they were.
    function fermik_walkers_recompute(context, walkers, count, positions) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: walkers
      integer(c_int64_t), value :: count
      real(c_double), intent(in), optional :: positions(*)
      integer(c_int32_t) :: fermik_walkers_recompute
    end function

    ! Branches into `count` walkers: walker i becomes a copy of walker `indices[i]`. The list is on the host.
    function fermik_walkers_resample(context, walkers, count, indices) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: walkers
      integer(c_int64_t), value :: count
      integer(c_int64_t), intent(in), optional :: indices(*)
      integer(c_int32_t) :: fermik_walkers_resample
    end function

    ! Copies the positions to `out` (walkers, n, 3).
    function fermik_walkers_positions(context, walkers, out) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: walkers
      real(c_double), intent(inout), optional :: out(*)
      integer(c_int32_t) :: fermik_walkers_positions
    end function

    ! The `sign` and `logabsdet` (walkers) of each determinant. Either may be NULL. It waits.
    function fermik_walkers_slogdet(context, walkers, scalar, sign, logabsdet) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: walkers
      integer(c_int32_t), value :: scalar
      type(*), intent(inout), optional :: sign(*)
      real(c_double), intent(inout), optional :: logabsdet(*)
      integer(c_int32_t) :: fermik_walkers_slogdet
    end function

    ! The local kinetic energy of each walker in hartree, into `out` (walkers). It waits.
    function fermik_walkers_kinetic_energy(context, walkers, out) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: walkers
      real(c_double), intent(inout), optional :: out(*)
      integer(c_int32_t) :: fermik_walkers_kinetic_energy
    end function

    ! Samples the squared determinant: in each of `steps` sweeps, every electron tries one drift-diffusion
    ! move. One seed serves a whole run. It waits.
    !
    ! The move is `2 t g / (1 + sqrt(1 + 2 t |g|^2))`, plus normal noise of variance t along each axis. t is the
    ! `timestep` in bohr^2, and g the real part of the gradient of the determinant's logarithm.
    !
    ! `kinetic_energy` (steps, walkers) is on the host. It and the two counts of moves may be NULL.
    function fermik_walkers_sweep(context, walkers, steps, timestep, seed, kinetic_energy, &
        proposed, accepted) bind(C)
      import
      type(c_ptr), value :: context
      type(c_ptr), value :: walkers
      integer(c_int64_t), value :: steps
      real(c_double), value :: timestep
      integer(c_int64_t), value :: seed
      real(c_double), intent(inout), optional :: kinetic_energy(*)
      integer(c_int64_t), intent(inout), optional :: proposed
      integer(c_int64_t), intent(inout), optional :: accepted
      integer(c_int32_t) :: fermik_walkers_sweep
    end function
  end interface

contains

  ! The text at an address from `fermik_message` or `fermik_version`.
  function fermik_string(address) result(text)
    type(c_ptr), value :: address
    character(len=:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    integer :: length

    call c_f_pointer(address, letters, [huge(length)])
    length = 0
    do while (letters(length + 1) /= c_null_char)
      length = length + 1
    end do
    text = transfer(letters(:length), repeat(' ', length))
  end function

end module fermik
