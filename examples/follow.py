"""Print the answer for each photo whose path comes on standard input, and follow new releases.

On the board:  . ~/.deploy/library.sh; ls photos/*.jpg | python3 follow.py detector
"""

import json
import sys

import npufleet_board

model = npufleet_board.load(sys.argv[1])
for line in sys.stdin:
    try:
        if model.refresh():
            print("a new release is loaded", file=sys.stderr)
    except npufleet_board.Error as error:
        print(f"keeping the loaded release: {error}", file=sys.stderr)
    try:
        answer = model.predict(line.rstrip("\n"))
    except npufleet_board.Error as error:
        answer = {"status": "failed", "error": {"message": str(error)}}
    print(json.dumps(answer), flush=True)
