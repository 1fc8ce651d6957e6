"""Mass-send tasks: how messages get into one, and all that happens to it until the employee sends it.

A message's ledger entry is a *member* of a task. One file has each step of a task's life:

    joining.py    A step's message joins a gathering, or is made into a task of its own.
    gathering.py  Once all that fell due together have joined, they are sorted into tasks.
    checking.py   Each member passes the gate.
    making.py     The call to WeCom, and what its answer means for each member.
    searching.py  The answer was lost, so the task is looked for.
    watching.py   Has the employee sent it? Has a member left? `reminding.py` urges the employee.
    replacing.py  It is cancelled for those who left, and the others are gathered again.
    members.py    What came of a member is recorded, and its instance is told.
"""
