"""Digests of users' code, by which a study notices an edit.

There is one for each piece (a function, class, variable or script), so that a message can name what changed.
"""
