"""What netc does with a model besides compiling it."""
