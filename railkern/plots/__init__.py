"""Figures, drawn without a window or any global state. Names are never read as TeX."""
