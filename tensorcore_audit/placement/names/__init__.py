"""Places a kernel by its name: a table for each library, and `lookup` to apply them."""
