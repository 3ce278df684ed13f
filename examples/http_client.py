"""Plays FrozenLake for a service, through HTTP alone.

dtd serve --num-states 16 --num-actions 4 --out runs/lake &
python examples/http_client.py runs/lake
"""

import json
import random
import sys
import urllib.request
import uuid
from pathlib import Path
from typing import Any

import gymnasium as gym

service = json.loads(Path(sys.argv[1], "service.json").read_text())
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # no proxy sees the token


def ask(route: str, body: Any = None) -> Any:
    headers = {"Authorization": f"Bearer {service['token']}"}
    content = body and json.dumps(body).encode()
    with direct.open(urllib.request.Request(service["url"] + route, content, headers)) as answer:
        return json.load(answer)


env, dice = gym.make("FrozenLake-v1"), random.Random(0)
state, _ = env.reset(seed=0)
for batch in range(40):
    greedy, epsilon, rows = ask("/policy")["actions"], max(0.3, 1 - batch / 10), []
    for _ in range(5000):
        action = dice.randrange(4) if dice.random() < epsilon else greedy[state]
        after, reward, terminated, truncated, _ = env.step(action)
        row = {"state": state, "action": action, "reward": reward, "next_state": after}
        rows.append(row | {"terminated": terminated})  # a time limit is not a termination
        state = env.reset()[0] if terminated or truncated else after
    # After a failure, send the same id again: the batch counts once.
    ask("/transitions", {"batch_id": str(uuid.uuid4()), "transitions": rows})
print(ask("/policy")["actions"])
