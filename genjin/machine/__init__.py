"""How one instance runs: the interpreter, its state, the outcomes of its actions and its trace."""
