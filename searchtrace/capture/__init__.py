"""Bytes to batches of packet-header columns: containers, link layers, tunnels, IP and TCP."""
