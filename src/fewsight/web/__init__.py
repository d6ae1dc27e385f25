"""`fewsight serve`: a page for labelling by eye, and an HTTP API."""
