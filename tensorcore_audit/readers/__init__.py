"""One subpackage for each source of inputs, each giving Graphs. `registry` lists them."""
