//! A person's words for the record.

use greenlit_core::secrets::key_shaped;
use greenlit_error::{Error, Result};

const LONGEST_MESSAGE: usize = 64 << 10;

/// A person's words for the record.
pub fn message(text: &str, if_empty: &str) -> Result<String> {
    match text.trim() {
        "" => Err(Error::refused(if_empty, "give it with -m")),
        text if text.len() > LONGEST_MESSAGE => {
            Err(Error::refused("the message is over 64 KiB", "shorten it"))
        }
        text if key_shaped(text.as_bytes()).next().is_some() => Err(Error::refused(
            "the message holds something shaped like a secret key",
            "leave it out: messages are stored",
        )),
        text => Ok(text.to_owned()),
    }
}
