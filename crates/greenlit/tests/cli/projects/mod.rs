//! Projects, on the forge `local` and on the fake of GitHub.

mod control;
mod digests;
mod drafting;
mod merging;
mod nights;
mod rounds;
mod signing;

use greenlit_testkit::board::Board;
use greenlit_testkit::forge::Hosted;

fn local() -> Board {
    Board::new(env!("CARGO_BIN_EXE_greenlit"), None)
}

fn hosted() -> Board {
    Board::new(env!("CARGO_BIN_EXE_greenlit"), Some(Hosted::github()))
}
