"""How long a piece of work should take on a GPU, and how much of that time a finding loses."""
