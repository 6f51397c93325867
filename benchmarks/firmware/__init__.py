"""Builds and runs exported C, on this machine and on an emulated Cortex-M4F. The tests use it too."""
