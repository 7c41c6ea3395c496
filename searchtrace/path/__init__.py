"""What a Trace shows of its path: capacity, chokepoint, goodput and the RTT spectrum."""
