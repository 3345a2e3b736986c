"""From a suite to trials. Nothing in this package starts a process."""
