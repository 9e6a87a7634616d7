"""Python functions as kernels for the operations of the catalogue."""
