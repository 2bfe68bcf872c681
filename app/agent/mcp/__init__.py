"""A run's MCP servers and custom tools."""

from app.agent.mcp.servers import Servers

__all__ = ["Servers"]
