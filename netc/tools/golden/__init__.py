"""`netc golden`: records of a model that later builds are held to."""
