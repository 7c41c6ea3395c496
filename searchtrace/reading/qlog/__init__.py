"""QUIC logs in the qlog format: from JSON to events, and from a sender's events to observations."""
