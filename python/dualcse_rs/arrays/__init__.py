"""The array API: exact search, cosines and InfoNCE on vectors."""
