"""What would have happened: the draws, the simulated runs, and the check on the recorded sender."""
