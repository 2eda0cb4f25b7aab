"""The execution context, random streams, parallel maps, JIT compilation and devices."""
