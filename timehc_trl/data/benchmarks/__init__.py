"""The benchmarks, a module each, read as their publishers wrote them."""
