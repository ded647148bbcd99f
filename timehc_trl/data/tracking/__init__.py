"""The belief tracker: it reads a story, works out what each person believes, and writes that down as reasoning.

`beliefs` is the tracker itself. `tomi`, `hitom` and `exploretom` each give it one benchmark's grammar and rules, and
`world` the rules of our generated stories.
"""
