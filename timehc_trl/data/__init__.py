"""Where questions come from: benchmarks, users' own files and generated stories. Nothing here imports torch."""
