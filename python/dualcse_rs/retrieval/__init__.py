"""Ranking passages, and filters."""
