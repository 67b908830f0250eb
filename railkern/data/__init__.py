"""Recordings, their windows, and few-shot episodes over them."""
