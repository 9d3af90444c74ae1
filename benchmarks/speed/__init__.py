"""Every public operation, timed beside its peers."""
