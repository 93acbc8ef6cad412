"""Small inputs of every format, written into the test's own folder."""
