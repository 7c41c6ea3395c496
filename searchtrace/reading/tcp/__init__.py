"""One connection's packets to observations: sequence space, SACK, RTT samples and loss."""
