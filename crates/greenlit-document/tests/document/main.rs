mod docx;
mod facts;
mod formats;
mod fuzz;
mod pdf;
mod read_word;
mod rewrite;
mod round_trip;
