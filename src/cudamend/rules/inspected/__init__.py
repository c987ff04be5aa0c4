"""Rules that need what only an examined machine tells: what loads, what is absent, and what the driver answered."""
