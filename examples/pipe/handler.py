"""A pipe handler: pipe: [python3, handler.py]"""

import json
import os
import sys


def handle(body):
    if "name" not in body:
        return {"status": "fail", "error": "the body has no name"}
    print(f"Hello, {body['name']}", flush=True)  # goes to the worker's log
    return {"status": "done"}


answers = os.fdopen(3, "w")
for line in sys.stdin.buffer:
    message = json.loads(line)
    try:
        answer = handle(message["body"])
    except Exception as error:
        answer = {"status": "retry", "error": repr(error)}
    print(json.dumps({"id": message["id"], **answer}), file=answers, flush=True)
