"""Data sets, splits, episode sampling and stored tokens."""
