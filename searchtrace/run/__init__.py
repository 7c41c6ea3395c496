"""Many runs at once: finding and labelling files, the trace cache, worker processes and sweeps."""
