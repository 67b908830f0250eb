"""A decision in words, and the evidence for it."""
