use crate::MAX_BYTES;

/// Each message is a clause that follows the file's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is larger than {} MiB; use a smaller file", MAX_BYTES >> 20)]
    TooLarge,
    #[error("it is not text in UTF-8 or UTF-16; save it as UTF-8 text, .docx or PDF")]
    NotText,
    #[error("it is not a Word file; open it in a word processor and save it as .docx")]
    NotWord,
    #[error("it is not a PDF; export it as PDF again, or give it the extension of its format")]
    NotPdf,
}
