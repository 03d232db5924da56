//! A program's output, cut into redacted lines and kept on disk, in bounded memory.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use greenlit_core::secrets::{LONGEST, Secrets, is_wrapped};

const LOG_HEAD: u64 = 32 << 20;
const LOG_TAIL: usize = 256 << 10;

/// Holds back an unfinished line, and lines of base64 or hex that may go on, so that a secret split
/// between two reads is still seen whole.
pub struct Lines {
    pending: Vec<u8>,
    longest: usize,
}

impl Lines {
    pub fn new(longest: usize) -> Self {
        Self {
            pending: Vec::new(),
            longest: longest.max(4 * LONGEST),
        }
    }

    /// The redacted text that is complete now. An empty `chunk` is the end of the stream.
    pub fn push(&mut self, chunk: &[u8], secrets: &Secrets) -> Vec<u8> {
        let before = self.pending.len();
        self.pending.extend_from_slice(chunk);
        let cut = match chunk.iter().rposition(|byte| *byte == b'\n') {
            _ if chunk.is_empty() => before,
            Some(at) if secrets.is_empty() => before + at + 1,
            Some(at) => self.cut_at_or_before(before + at + 1, secrets),
            None if self.pending.len() > self.longest => {
                let cut = self.pending.len() - LONGEST;
                secrets
                    .find(&self.pending)
                    .iter()
                    .find(|place| place.contains(&cut))
                    .map_or(cut, |place| place.end)
            }
            None => 0,
        };
        let ready = secrets.redact_bytes(&self.pending[..cut]).into_owned();
        self.pending.drain(..cut);
        ready
    }

    /// The start of a line that no secret runs into, now or once more has come. `end` is that of
    /// the last whole line.
    fn cut_at_or_before(&self, end: usize, secrets: &Secrets) -> usize {
        let mut cut = end;
        for line in self.pending[..end]
            .split_inclusive(|byte| *byte == b'\n')
            .rev()
        {
            if end - cut > LONGEST || !is_wrapped(line) {
                break;
            }
            cut -= line.len();
        }
        if cut == end {
            return end;
        }
        for place in secrets.find(&self.pending).iter().rev() {
            if place.start < cut && cut < place.end {
                cut = self.pending[..place.start]
                    .iter()
                    .rposition(|byte| *byte == b'\n')
                    .map_or(0, |at| at + 1);
            }
        }
        if end - cut > self.longest { end } else { cut }
    }
}

/// Keeps the start and the end of an output, so that a program that prints for hours cannot fill
/// the disk.
pub struct Log {
    file: File,
    seen: u64,
    tail: VecDeque<u8>,
}

impl Log {
    pub fn append_to(path: &Path) -> io::Result<Self> {
        Ok(Self {
            file: File::options().create(true).append(true).open(path)?,
            seen: 0,
            tail: VecDeque::new(),
        })
    }

    pub fn write(&mut self, text: &[u8]) -> io::Result<()> {
        let room = usize::try_from(LOG_HEAD.saturating_sub(self.seen)).unwrap_or(usize::MAX);
        let (head, rest) = text.split_at(room.min(text.len()));
        self.seen += text.len() as u64;
        let rest = &rest[rest.len().saturating_sub(LOG_TAIL)..];
        self.tail
            .drain(..(self.tail.len() + rest.len()).saturating_sub(LOG_TAIL));
        self.tail.extend(rest);
        self.file.write_all(head)
    }

    pub fn finish(mut self) -> io::Result<()> {
        let cut = self.seen.saturating_sub(LOG_HEAD + self.tail.len() as u64);
        if cut > 0 {
            writeln!(self.file, "\n[greenlit cut {cut} bytes here]")?;
        }
        self.file.write_all(self.tail.make_contiguous())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_the_reads_split_it() {
        let secret = "correct-horse-battery";
        let secrets = Secrets::default().with([secret.to_owned()]);
        let text = format!("{}{secret}", "x".repeat(97)).repeat(600);
        for size in [1000, 4096, 5003, 65536] {
            let mut lines = Lines::new(0);
            let chunks = text.as_bytes().chunks(size).chain([&[][..]]);
            let out: Vec<u8> = chunks
                .flat_map(|chunk| lines.push(chunk, &secrets))
                .collect();
            assert!(
                out == text.replace(secret, "[redacted]").as_bytes(),
                "reads of {size}"
            );
        }
    }

    #[test]
    fn an_encoded_secret_is_masked_wherever_its_lines_are_wrapped() {
        let secrets = Secrets::default().with(["correct-horse-battery".to_owned()]);
        let hex: String = "correct-horse-battery"
            .bytes()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let stream = format!("{}{hex}", "0".repeat(31)).repeat(200);
        let text: Vec<u8> = stream
            .as_bytes()
            .chunks(60)
            .flat_map(|line| [line, b"\r\n"].concat())
            .collect();
        for size in [62, 1000, 65536] {
            let mut lines = Lines::new(0);
            let chunks = text.chunks(size).chain([&[][..]]);
            let out: Vec<u8> = chunks
                .flat_map(|chunk| lines.push(chunk, &secrets))
                .collect();
            let out = String::from_utf8(out).unwrap().replace("\r\n", "");
            assert!(
                out == stream.replace(&hex, "[redacted]"),
                "reads of {size}: {out}"
            );
        }
    }
}
