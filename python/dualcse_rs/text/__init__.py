"""Cleaning a text and splitting it."""

# An index keeps to the version that it was built with.
CLEANING = 1
