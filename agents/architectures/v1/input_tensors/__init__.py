"""The inputs again as tensor operations, for export. A test holds them to the kernels'."""
