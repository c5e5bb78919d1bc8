"""Workers on Ray Tune. No other package imports Ray, and only `internals` goes beyond its public API."""
