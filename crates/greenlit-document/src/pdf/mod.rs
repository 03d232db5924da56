//! The text of a PDF. A few bytes of one can ask for any amount of memory and time, so another
//! process reads it.

mod fonts;
mod glyphs;
mod lines;
mod read;

use greenlit_sandbox::errand::{Errand, Failure};

use self::read::Fault;
use crate::Error;

pub const MAX_MEMORY_MB: u64 = 256;
pub const MAX_SECONDS: u64 = 60;

greenlit_sandbox::errand!(
    static READER = Errand { name: "pdf", memory_mb: MAX_MEMORY_MB, seconds: MAX_SECONDS, work: answer }
);

fn answer(bytes: Vec<u8>) -> Vec<u8> {
    serde_json::to_vec(&read::text(bytes)).unwrap_or_default()
}

pub fn text(bytes: &[u8]) -> Result<String, Error> {
    if !bytes.windows(5).take(1024).any(|window| window == b"%PDF-") {
        return Err(Error::NotPdf);
    }
    let unreadable = |cause: &str| Error::UnreadablePdf {
        cause: cause.into(),
    };
    let answer = READER.run(bytes).map_err(|failure| match failure {
        Failure::Memory => Error::PdfTakesMemory,
        Failure::Time => Error::PdfTakesTime,
        Failure::Crashed => unreadable("it is damaged, or uses a feature that is not supported"),
        Failure::Io(error) => Error::NoReader {
            cause: error.to_string(),
        },
    })?;
    let read = serde_json::from_slice(&answer).map_err(|error| Error::NoReader {
        cause: error.to_string(),
    })?;
    match read {
        Ok(text) => Ok(text),
        Err(Fault::Encrypted) => Err(Error::Encrypted),
        Err(Fault::NoText) => Err(Error::ScannedPdf),
        Err(Fault::TooMuchText) => Err(Error::PdfTakesMemory),
        Err(Fault::Damaged) => Err(unreadable("it is damaged")),
        Err(Fault::DamagedPage(page)) => Err(unreadable(&format!("page {page} is damaged"))),
        Err(Fault::UnknownLetters) => {
            Err(unreadable("its fonts do not say which letters they draw"))
        }
    }
}
