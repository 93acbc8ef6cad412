"""Runs one command and prints its exit code, wall time, CPU time and peak memory.

A child's peak memory starts at its parent's, so the parent has to be this small process.
"""

import os
import sys
import time


def main(output: str, *command: str) -> None:
    redirect = (os.POSIX_SPAWN_OPEN, 1, output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    began = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ, file_actions=[redirect]), 0)
    wall = time.perf_counter() - began
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(os.waitstatus_to_exitcode(status), wall, usage.ru_utime + usage.ru_stime, peak)


if __name__ == "__main__":
    main(*sys.argv[1:])
