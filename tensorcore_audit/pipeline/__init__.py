"""Read, place, judge, and assemble the report."""
