"""Trimmed density ratio estimation, with a proof of optimality for every answer."""

import lazy_loader

__version__ = "0.4.0"

# The names in __init__.pyi load on first use, so that the command hears Ctrl-C before NumPy loads.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
