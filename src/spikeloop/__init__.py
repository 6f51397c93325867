"""Teach a small spiking neural network to control a machine.

The public names are listed in `__init__.pyi`. They load on first use, so that running a trained controller
never imports JAX.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
