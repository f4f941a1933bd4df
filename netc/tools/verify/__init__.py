"""`netc verify`: evidence that a build computes what its source does."""
