import socket

from cli.stack.ports import Ports


def free_port():
    return Ports(usual=False).take()


def test_the_usual_port_is_taken_when_it_is_free():
    usual = free_port()

    assert Ports(usual=True).take(usual) == usual


def test_a_busy_port_is_avoided():
    with socket.create_server(("127.0.0.1", 0)) as occupant:
        busy = occupant.getsockname()[1]

        assert Ports(usual=True).take(busy) != busy


def test_no_port_is_handed_out_twice():
    ports, usual = Ports(usual=True), free_port()

    assert ports.take(usual) != ports.take(usual)
