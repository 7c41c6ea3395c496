"""Bytes to connections: containers, link layers, tunnels, IP and TCP headers; then copies and order."""

from searchtrace.native import prefer_compiled

prefer_compiled(__name__, __path__)
