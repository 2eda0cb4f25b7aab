"""Report sections: one module per subject, listed in `registry.SECTIONS`."""
