"""`diff`: what moved between two reports, and what that does to their time."""
