"""Pickles of `Orbitals` that hold each table once. Stored pickles name the functions here."""

from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

from ._native import Orbitals

Recipe = tuple[Callable[..., Orbitals], tuple[Any, ...]]


class _Table:
    """Stands for the table of some orbitals. A pickler keeps it alive, and stores it only once."""

    def __init__(self, orbitals: Orbitals) -> None:
        self.orbitals = orbitals

    def __reduce__(self) -> Recipe:
        return restore_table, (self.orbitals._to_bytes(), self.orbitals.device)


_tables: WeakValueDictionary[int, _Table] = WeakValueDictionary()


def reduce(orbitals: Orbitals, table_id: int, columns: list[int]) -> Recipe:
    table = _tables.setdefault(table_id, _Table(orbitals))
    return restore_orbitals, (table, columns, orbitals.kinetic_energy)


def restore_table(data: bytes, device: str) -> Orbitals:
    return Orbitals._from_bytes(data, device)


def restore_orbitals(table: Orbitals, columns: list[int], kinetic_energy: float | None) -> Orbitals:
    return table._with_columns(columns, kinetic_energy)
