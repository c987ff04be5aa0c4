"""Reports and manual pages as text."""
