"""The engine of every export: kafa's own kernels, built ahead for WebAssembly, C and JavaScript."""
