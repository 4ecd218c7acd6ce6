"""Starts the status page, prints a stack's data and ends the server: `page_visit.py STACK COMMAND...`."""

import re
import subprocess
import sys
from http.client import HTTPConnection


def main(stack: str, *command: str) -> int:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            said = server.stdout.readline() if server.stdout else ""
            if not (address := re.search(r"http://127\.0\.0\.1:(\d+)/\?token=(\S+)", said)):
                sys.exit(f"no address in {said!r}")
            connection = HTTPConnection("127.0.0.1", int(address[1]))
            connection.request("GET", f"/api/stack?stack={stack}", headers={"Authorization": f"Bearer {address[2]}"})
            print(connection.getresponse().read().decode())
        finally:
            server.terminate()
    return server.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
