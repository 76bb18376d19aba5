"""uqlm on the same 200 ms model, with five samples. Run by ``overhead --peer``, in uqlm's own environment."""

import asyncio
import json
import statistics
import time

from slow_model import SlowModel
from uqlm import BlackBoxUQ


async def seconds() -> float:
    scorer, times = BlackBoxUQ(llm=SlowModel(), scorers=["exact_match"], use_best=False), []
    for _ in range(7):
        started = time.perf_counter()
        await scorer.generate_and_score(
            ["Which drug reverses heparin?"], num_responses=4, show_progress_bars=False
        )
        times.append(time.perf_counter() - started)
    return statistics.median(times)


if __name__ == "__main__":
    print(json.dumps(asyncio.run(seconds())))
