"""`genjin dev`: the servers, a worker, a bridge and the WeCom sandbox, for one project folder."""
