//! The gate inside an agent's own chat: a hook at the start of each turn, and one at its end.

pub mod agents;
mod chat;
pub mod events;
pub mod settings;
pub mod skill;
