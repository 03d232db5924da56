use crate::entry::Ecosystem;

pub static ECOSYSTEM: Ecosystem = Ecosystem::EMPTY;
