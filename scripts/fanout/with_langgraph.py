"""The fan-out job on LangGraph: with_langgraph.py N"""

import asyncio
import sys
from pathlib import Path

from langchain_openai import ChatOpenAI
from langgraph.prebuilt import create_react_agent

model = ChatOpenAI(model="gpt-4o", use_responses_api=False)


async def Read(file_path: str) -> str:
    """Read a file."""
    return Path(file_path).read_text()


worker = create_react_agent(model, [Read])


async def Agent(prompt: str) -> str:
    """Give a task to a new agent."""
    return str((await worker.ainvoke({"messages": [("user", prompt)]}))["messages"][-1].content)


asyncio.run(create_react_agent(model, [Agent]).ainvoke({"messages": [("user", f"lead {sys.argv[1]}")]}))
