"""Packets to one Trace per flow: the flow table, sequence space, SACK, RTT, window and loss."""
