"""Every side effect, behind the gate and the ledger."""
