"""Questions about a fitted classifier: how good it is, why it answered so, and what to label next."""
