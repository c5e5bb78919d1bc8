"""Workers on Ray Tune. No other package imports Ray."""
