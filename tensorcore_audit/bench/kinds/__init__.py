"""The kinds of contest: a subclass of `Workload` for each."""
