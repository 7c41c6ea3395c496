"""The packet-level model. It imports nothing from outside this folder, so that it can be compiled as it stands.

Sizes are in segments and times in microseconds, unless a name says otherwise. The path never reorders.
"""
