//! The text of a document, edits written back into a .docx, and the facts that an edit added. It
//! opens no file.

mod diff;
mod error;
mod facts;
mod pdf;
mod word;

pub use error::Error;
pub use facts::{Fact, FactKind, new_facts};

/// The size of the largest file that is read.
pub const MAX_BYTES: usize = 32 << 20;

/// Stands for a line break inside a paragraph. It is visible, so that a model can quote it and keep
/// it.
const LINE_BREAK: char = '↵';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Word,
    Pdf,
}

impl Format {
    /// Goes by the extension, in any letter case.
    pub fn of(path: &str) -> Format {
        match path.rsplit_once('.') {
            Some((_, extension)) if extension.eq_ignore_ascii_case("docx") => Format::Word,
            Some((_, extension)) if extension.eq_ignore_ascii_case("pdf") => Format::Pdf,
            _ => Format::Text,
        }
    }
}

/// What a reader of the document sees.
pub fn text(format: Format, bytes: &[u8]) -> Result<String, Error> {
    check_size(bytes)?;
    match format {
        Format::Text => plain(bytes),
        Format::Word => word::text(bytes),
        Format::Pdf => pdf::text(bytes),
    }
}

/// The .docx whose text is `text`, an edited copy of `text(Format::Word, docx)`, with its
/// formatting kept.
pub fn rewrite(docx: &[u8], text: &str) -> Result<Vec<u8>, Error> {
    check_size(docx)?;
    check_size(text.as_bytes())?;
    word::rewrite(docx, text)
}

fn check_size(bytes: &[u8]) -> Result<(), Error> {
    if bytes.len() > MAX_BYTES {
        Err(Error::TooLarge)
    } else {
        Ok(())
    }
}

fn plain(bytes: &[u8]) -> Result<String, Error> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        return Err(Error::NotText);
    }
    Ok(text.replace("\r\n", "\n"))
}
