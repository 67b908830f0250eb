"""The strongest alternatives that we could write without a kernel of our own."""
