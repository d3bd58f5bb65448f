"""Cleaning a text and splitting it."""

# An index keeps to the version that it was built with. So a change in this folder that alters
# what is read from any text needs a new version, beside the old ones.
CLEANING = 2
