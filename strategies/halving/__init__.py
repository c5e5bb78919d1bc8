"""Schedulers that pause trials at rungs and promote the best."""
