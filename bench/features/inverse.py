import fermik
from matrices import matrix_rows
from measuring import Table

TABLE = Table("Inverse: a matrix on the CPU, a batch on the GPU", place=1)


def make_check(machine, a, wide):
    """|AX - I| < 10 n ε |A| |X| for every matrix, in the Frobenius norm."""
    n, epsilon = a.shape[-1], machine.library.finfo(a.dtype).eps
    identity = machine.library.eye(n, device=a.device)

    def norm(matrices):
        return (matrices * matrices.conj()).real.sum((1, 2)) ** 0.5

    def is_right(x):
        a_wide, x_wide = machine.cast(a, wide), machine.cast(x, wide)
        bound = 10 * n * epsilon * norm(a_wide) * norm(x_wide)
        return x.dtype == a.dtype and bool((norm(a_wide @ x_wide - identity) < bound).all())

    return is_right


def rows(machine):
    return matrix_rows(machine, "inverse", lambda a: fermik.inverse(a, check=False).inverse, make_check)
