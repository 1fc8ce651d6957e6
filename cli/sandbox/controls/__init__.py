"""What people do in the sandbox, and what can be read from it. A control that calls back gives the bridge's status."""

from cli.sandbox.controls.calls import CallControls
from cli.sandbox.controls.contacts import ContactControls
from cli.sandbox.controls.employees import EmployeeControls
from cli.sandbox.controls.kf import KfControls
from cli.sandbox.controls.messages import MessageControls


class Controls(ContactControls, EmployeeControls, MessageControls, KfControls, CallControls):
    pass
