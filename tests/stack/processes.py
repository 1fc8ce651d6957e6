from contextlib import suppress

import psutil


def alive(processes):
    """Those that still run. An orphan stays a zombie in a container whose first process does not reap."""
    running = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running
