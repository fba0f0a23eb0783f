"""The fan-out job on AutoGen: with_autogen.py N"""

import asyncio
import sys
from pathlib import Path

from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient

client = OpenAIChatCompletionClient(model="gpt-4o")


async def Read(file_path: str) -> str:
    """Read a file."""
    return Path(file_path).read_text()


async def Agent(prompt: str) -> str:
    """Give a task to a new agent."""
    result = await AssistantAgent("worker", client, tools=[Read], max_tool_iterations=10).run(task=prompt)
    return str(result.messages[-1].to_text())


asyncio.run(AssistantAgent("lead", client, tools=[Agent], max_tool_iterations=10).run(task=f"lead {sys.argv[1]}"))
