//! The run loop. It is given a request, a place to record events and a cancel token, and never the
//! store.

mod assignment;
pub mod attempt;
pub mod awake;
pub mod carried;
mod clock;
pub mod consent;
mod consulting;
pub mod documents;
pub mod dotenv;
pub mod evidence;
mod freeze;
pub mod gate;
pub mod host;
pub mod judge;
pub mod judging;
mod last_words;
pub mod live_run;
pub mod network;
mod plan_prompt;
mod planned;
pub mod prepare;
pub mod prompt;
pub mod recorder;
pub mod registries;
pub mod rivals;
pub mod run_loop;
mod second_reader;
pub mod setup;
pub mod stop;
pub mod surroundings;
pub mod tools;
mod transcript;
pub mod visit;
mod warm;

pub use greenlit_gate::gist;
