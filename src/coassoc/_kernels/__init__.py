"""numba kernels. They do not validate their input: callers must."""
