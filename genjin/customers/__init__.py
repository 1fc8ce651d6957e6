"""What genjin knows about a customer, and the rules on it: records, aliases, opt-outs, audiences and goals."""
