use crate::MAX_BYTES;
use crate::pdf::{MAX_MEMORY_MB, MAX_SECONDS};
use crate::word::{MAX_DEPTH, MAX_ELEMENTS, MAX_UNPACKED};

/// Each message is a clause that follows the file's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is larger than {} MiB; use a smaller file", MAX_BYTES >> 20)]
    TooLarge,
    #[error("it is not text in UTF-8 or UTF-16; save it as UTF-8 text, .docx or PDF")]
    NotText,
    #[error("it is not a Word file; open it in a word processor and save it as .docx")]
    NotWord,
    #[error("it is in the old .doc format; open it in a word processor and save it as .docx")]
    OldWord,
    #[error("it is encrypted; save a copy without a password")]
    Encrypted,
    #[error("its part {part} is damaged ({cause}); open it in a word processor and save it again")]
    DamagedWord { part: String, cause: String },
    #[error(
        "its text unpacks to more than {} MiB or {MAX_ELEMENTS} XML elements; split it into smaller files",
        MAX_UNPACKED >> 20
    )]
    UnpacksTooLarge,
    #[error("its XML is nested more than {MAX_DEPTH} deep; copy its text into a new document")]
    TooDeep,
    #[error("line {line} has the character U+{:04X}, which a Word file cannot hold; remove it", u32::from(*.character))]
    IllegalCharacter { line: usize, character: char },
    #[error("line {line} would not read the same in the Word file; undo the edit at that line")]
    CannotWrite { line: usize },
    #[error("it is not a PDF; export it as PDF again, or give it the extension of its format")]
    NotPdf,
    #[error(
        "its text cannot be read ({cause}); export it as PDF again, or save it as .docx or text"
    )]
    UnreadablePdf { cause: String },
    #[error(
        "reading it takes more than {MAX_MEMORY_MB} MiB of memory; split it, or save it as .docx or text"
    )]
    PdfTakesMemory,
    #[error(
        "reading it takes more than {MAX_SECONDS} seconds; split it, or save it as .docx or text"
    )]
    PdfTakesTime,
    #[error("the process that reads PDFs did not run ({cause}); try again")]
    NoReader { cause: String },
    #[error(
        "it has no text and may be a scanned image; run OCR on it, or use a copy that has text"
    )]
    ScannedPdf,
}
