"""What every simulated service shares: the server, time, errors, paging and faults."""
