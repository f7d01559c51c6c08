import fermik
from matrices import matrix_rows
from measuring import Table

TABLE = Table("Log-determinant: a matrix on the CPU, a batch on the GPU", place=2)


def make_check(machine, a, wide):
    library = machine.library
    expected = library.linalg.slogdet(machine.cast(a, wide))
    tolerance = max(1e-7, 4 * library.finfo(a.dtype).eps)

    def is_near(found, exact):
        error = found - exact
        return bool(((error * error.conj()).real < tolerance**2 * (1 + (exact * exact.conj()).real)).all())

    return lambda result: all(map(is_near, result, expected))


def rows(machine):
    return matrix_rows(machine, "slogdet", fermik.slogdet, make_check)
