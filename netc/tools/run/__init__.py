"""`netc run`: the outputs of a model, for a person to read."""
