"""Every decision of a build, as plain values computed by numpy before any pixel moves."""
