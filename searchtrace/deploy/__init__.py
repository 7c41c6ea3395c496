"""What sets a rule or a sender on a real host, in words and as a script. Nothing here runs it."""
