"""Research files: MAT, HDF5, NumPy and Matrix Market."""
