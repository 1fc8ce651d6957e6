"""One file per action. Each defines `ACTION`, which is how it is found."""
