"""Workers on Ray Tune. No other package imports Ray, and only `internals` uses Ray's private parts."""
