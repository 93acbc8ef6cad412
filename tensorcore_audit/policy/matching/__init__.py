"""Which ops an entry speaks of, found in time that grows with the input and not with its square."""
