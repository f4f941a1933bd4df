"""Evidence that a build computes what its source does: `netc verify` and `netc golden`."""
