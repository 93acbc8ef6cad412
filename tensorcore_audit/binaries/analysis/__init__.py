"""From decoded instructions to the unit of a kernel, and other facts about it."""
