//! What greenlit's tests stand on: an isolated world to run the binary in, and scripted servers.

pub mod board;
pub mod company;
pub mod crew;
pub mod fleet;
pub mod forge;
mod json;
pub mod model;
pub mod panel;
mod process;
pub mod receiver;
mod world;

pub use self::json::{overlaid, text};
pub use self::process::{Done, Running, SETSID, processes_with, wait_until};
pub use self::world::{World, installed};
