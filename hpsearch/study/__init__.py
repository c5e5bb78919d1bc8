"""A study: its settings, ask and tell, and its record in SQLite."""
