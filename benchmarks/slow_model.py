"""A model that takes 200 ms: in process, and as an OpenAI-compatible server when run as a script."""

import asyncio
import json
import re
import time
from contextlib import suppress

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

SECONDS, ANSWER = 0.2, "Protamine"


class SlowModel(BaseChatModel):
    # uqlm sets this on the model that it is given.
    temperature: float = 1.0

    @property
    def _llm_type(self) -> str:
        return "slow"

    def _generate(self, *arguments, **options) -> ChatResult:
        time.sleep(SECONDS)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(ANSWER))])

    async def _agenerate(self, *arguments, **options) -> ChatResult:
        await asyncio.sleep(SECONDS)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(ANSWER))])


async def serve() -> None:
    choice = {"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
    body = json.dumps({"id": "1", "object": "chat.completion", "model": "slow", "choices": [choice]})
    response = (
        f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}"
    )

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                await asyncio.sleep(SECONDS)
                writer.write(response.encode())

    server = await asyncio.start_server(answer, "127.0.0.1")
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve())
