"""Pictures: the demo's contact sheet, sweeps and the papers' figures."""
