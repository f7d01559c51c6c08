from functools import partial

from diamond import QMCPACK, cases
from measuring import Contender, Row, Table, compare

TABLE = Table("Reading a file and building its table", place=6)

# By the number of orbitals: the exact kinetic energy, and QMCPACK's seconds.
KNOWN = {384: (799.302696 / 2, 4.8)}


def rows(machine):
    for case in cases() if machine.device == "cpu" else []:
        if known := KNOWN.get(case.read(machine).count):
            contenders = {"fermik": Contender(partial(case.read, machine))}
            seconds = compare(
                machine, contenders, lambda made, exact=known[0]: abs(made.kinetic_energy - exact) < 1e-5
            )
            yield Row("384 orbitals, 342 MB", {**seconds, QMCPACK: known[1]})
