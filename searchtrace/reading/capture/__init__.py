"""Bytes to connections: containers, link layers, tunnels, IP and TCP headers; then copies and order."""
