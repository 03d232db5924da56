//! greenlit for other programs.

pub mod mcp;
