"""Runs a command, and prints its time and peak memory as JSON.

A child's peak starts at its parent's size, so the parent must be a small process like this one.
"""

import json
import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.run(sys.argv[1:], stdout=sys.stderr, check=False).returncode
    seconds = time.perf_counter() - start
    kibibytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(json.dumps({"seconds": seconds, "megabytes": kibibytes * 1024 / 1e6}))
    sys.exit(status != 0)
