"""Reading predictions and references in every format, and joining them by id."""
