"""Bytes to connections: containers, link layers, tunnels, IP and TCP headers; then copies and order.

The readers of dpkt and scapy lose pcapng time units, offload lengths or cut files, and are far slower, so they serve
only in the tests.
"""
