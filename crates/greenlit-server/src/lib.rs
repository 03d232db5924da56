//! The ways in for other programs, and for a browser.

pub mod chat_tools;
pub mod mcp;
pub mod panel;
