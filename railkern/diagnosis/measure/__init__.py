"""From a recording to the statistics of its stretches, and what they cover."""
