"""From instruction words to named, linked instructions."""
