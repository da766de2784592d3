"""`./dev bench`: the simulator's counters for each shape, beside its budget and its peers."""
