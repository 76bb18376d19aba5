"""How many real replies give an option letter, with a sample to read.

    python benchmarks/extraction.py REPLIES.jsonl

Each line has a "reply" and its "choices".
"""

import json
import random
import sys
from pathlib import Path

from uasef_guard.answers import extract_answer

if __name__ == "__main__":
    rows = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]
    read = [(extract_answer(row["reply"], row["choices"]), row["reply"] or "") for row in rows]
    found = sum(answer is not None for answer, _ in read)
    for answer, reply in random.Random(0).sample(read, min(40, len(read))):
        print(answer.main if answer else "-", ascii(reply[-150:]))
    print(f"{found:,} of {len(rows):,} replies give a letter ({found / len(rows):.1%}).")
