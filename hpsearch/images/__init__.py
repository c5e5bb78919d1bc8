"""From image files and tables to arrays and splits."""
