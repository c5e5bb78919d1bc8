"""Puts the layers together: from a call or a study file to a finished search."""
