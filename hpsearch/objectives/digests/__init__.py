"""Digests of users' code, by which a study notices an edit."""
