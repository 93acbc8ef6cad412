"""Where each op's arithmetic runs, how we know, and why."""
