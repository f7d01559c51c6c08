"""Adapters for PySCF's mean fields."""

from ._orbitals import orbitals

__all__ = ["orbitals"]
