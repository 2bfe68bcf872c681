"""All that the package offers."""

from runyard_client.callbacks import (
    CanUseTool,
    HookCallback,
    HookMatcher,
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolPermissionContext,
)
from runyard_client.conversation import AgentClient, query
from runyard_client.errors import ApiError, ResultError, RunyardError, UnreachableError, WebhookError
from runyard_client.messages import (
    AssistantMessage,
    ContentBlock,
    Message,
    OtherBlock,
    ResultMessage,
    StreamEvent,
    SystemMessage,
    TextBlock,
    ThinkingBlock,
    ToolResultBlock,
    ToolUseBlock,
    UserMessage,
)
from runyard_client.options import AgentDefinition, AgentOptions, PermissionMode
from runyard_client.run import Run
from runyard_client.service import Runyard
from runyard_client.session import Session
from runyard_client.tools import SdkMcpServer, SdkMcpTool, create_sdk_mcp_server, tool
from runyard_client.webhooks import verify_webhook

# The Agent SDK's names, so that moving a program changes its import alone.
ClaudeAgentOptions = AgentOptions
ClaudeSDKClient = AgentClient

__all__ = [
    "AgentClient",
    "AgentDefinition",
    "AgentOptions",
    "ApiError",
    "AssistantMessage",
    "CanUseTool",
    "ClaudeAgentOptions",
    "ClaudeSDKClient",
    "ContentBlock",
    "HookCallback",
    "HookMatcher",
    "Message",
    "OtherBlock",
    "PermissionMode",
    "PermissionResult",
    "PermissionResultAllow",
    "PermissionResultDeny",
    "ResultError",
    "ResultMessage",
    "Run",
    "Runyard",
    "RunyardError",
    "SdkMcpServer",
    "SdkMcpTool",
    "Session",
    "StreamEvent",
    "SystemMessage",
    "TextBlock",
    "ThinkingBlock",
    "ToolPermissionContext",
    "ToolResultBlock",
    "ToolUseBlock",
    "UnreachableError",
    "UserMessage",
    "WebhookError",
    "create_sdk_mcp_server",
    "query",
    "tool",
    "verify_webhook",
]
