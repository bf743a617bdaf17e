//! Mock MCP and OAuth servers with scripted faults and effect counters.
