"""A study: many commands from one YAML file, of which each runs again only when something that made it has changed.

`entries` reads the file, `plan` turns it into stages, `checks` finds its mistakes and `runner` carries it out. The
commands themselves are handed in, as `stage.Commands`.
"""
