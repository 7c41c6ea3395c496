"""One connection's packets to observations: sequence space, SACK, RTT samples and loss."""

from searchtrace.native import prefer_compiled

prefer_compiled(__name__, __path__)
