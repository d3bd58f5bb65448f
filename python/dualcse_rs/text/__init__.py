"""Cleaning a text and splitting it."""
