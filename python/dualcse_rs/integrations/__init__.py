"""Adapters to other libraries. Import each by its own path; it needs the extra of its name."""
