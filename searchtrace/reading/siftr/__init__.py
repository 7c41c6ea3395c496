"""FreeBSD's siftr log, which gives a connection's state at each of its packets."""
