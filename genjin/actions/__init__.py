"""What each action takes, for checking a flow with no server. The calls themselves are in `activities.actions`."""
