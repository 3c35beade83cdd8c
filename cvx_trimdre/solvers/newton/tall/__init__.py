"""For data that is costly to read: a few passes over it on the host, or few steps on a device."""
