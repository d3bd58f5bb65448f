"""An index's files: documents and vectors in and out."""
