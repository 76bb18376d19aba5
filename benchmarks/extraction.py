"""How many real replies give an option letter, and how often their explanations keep right ones apart.

    python benchmarks/extraction.py REPLIES.jsonl [QUESTIONS.json]

Each line has a "reply", its "choices", the "gold" letter and an "id", which is the question's "realidx" in
QUESTIONS.json, one of medagents-benchmark's MedQA files.
"""

import json
import random
import sys
from collections import defaultdict
from itertools import combinations
from pathlib import Path

from uasef_guard.answers import extract_answer

if __name__ == "__main__":
    rows = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]
    asked = json.loads(Path(sys.argv[2]).read_bytes()) if sys.argv[2:] else []
    questions = {str(each["realidx"]): each["question"] for each in asked}
    read = [(extract_answer(row["reply"], row["choices"], questions.get(row["id"], "")), row) for row in rows]
    for answer, row in random.Random(0).sample(read, min(40, len(read))):
        print(answer.main if answer else "-", ascii((row["reply"] or "")[-150:]))
    found = sum(answer is not None for answer, _ in read)
    print(f"{found:,} of {len(rows):,} replies give a letter ({found / len(rows):.1%}).")

    right = defaultdict(list)
    for answer, row in read:
        if answer and answer.main == row["gold"]:
            right[row["id"]].append(answer)
    if apart := [a != b for answers in right.values() for a, b in combinations(answers, 2)]:
        share = sum(apart) / len(apart)
        print(
            f"{sum(apart):,} of {len(apart):,} pairs of right replies to one question differ ({share:.1%})."
        )
