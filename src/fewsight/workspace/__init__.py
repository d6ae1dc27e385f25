"""A folder of classes that is edited while it labels: what the page does, without the HTTP."""
