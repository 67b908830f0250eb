"""Ways to compare a recording with the examples. They measure distances, and decide nothing."""
