"""What sets a rule or a sender on a real host. The commands are only ever printed."""
