"""Episodic training and self-supervised pretraining, with their recipes and runs."""
