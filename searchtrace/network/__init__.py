"""A packet-level model of Linux hosts behind one bottleneck. `simulate.py` is the way in.

Whole numbers here are `i64`, which plain Python reads as `int`. Compiled, it is faster, and it never calls Python's
own arithmetic, where a Ctrl-C would abort the interpreter. Give both arms of a conditional expression that
type, or the result becomes a Python object. Sizes are in segments unless a name says otherwise.
"""
