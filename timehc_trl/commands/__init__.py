"""One module for each command of `timehc`: flags in, one call, text out.

Each has a `Flags` dataclass (see `flags.py`), `run(flags)` and `main(argv)`. One that a study can run also has
`check(flags, upcoming)`, which makes every check of a real start, writes nothing and loads no weights.
"""
