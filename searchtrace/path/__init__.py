"""What a Trace shows of its path: capacity, chokepoint, goodput and the RTT spectrum."""

from searchtrace.native import prefer_compiled

prefer_compiled(__name__, __path__)
