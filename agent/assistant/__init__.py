"""The MCP server, through which any assistant can be the planner."""
