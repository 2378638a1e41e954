"""Compilation. Everything that touches Numba's internals is here."""
