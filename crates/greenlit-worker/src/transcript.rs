//! Following the JSON Lines files in which an agent CLI records its session, for what its output
//! leaves out.
//!
//! The agent can write to these files, so reading them is bounded and follows no link.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use greenlit_core::secrets::Secrets;
use rustix::fs::{Mode, OFlags};
use serde_json::Value;

/// The records of interest are small. Longer lines hold prompts and tool output, and are passed
/// over.
const LONGEST_LINE: u64 = 1 << 20;
const MOST_BYTES_PER_POLL: u64 = 64 << 20;
const MOST_ENTRIES: usize = 2000;

pub(crate) struct Transcripts {
    folder: PathBuf,
    /// Those that the CLI's output is redacted with, so that a message reads the same in both.
    secrets: Secrets,
    read_to: BTreeMap<PathBuf, u64>,
}

impl Transcripts {
    pub(crate) fn under(folder: PathBuf, secrets: Secrets) -> Self {
        Self {
            folder,
            secrets,
            read_to: BTreeMap::new(),
        }
    }

    /// Hands over each record that has been completed since the last call.
    pub(crate) fn poll(&mut self, mut each: impl FnMut(&Value)) {
        let mut allowance = MOST_BYTES_PER_POLL;
        for path in self.files() {
            let offset = self.read_to.entry(path.clone()).or_default();
            // A file that cannot be read adds nothing; the CLI's own output still decides the turn.
            let read = read_on(&path, offset, &mut allowance, |line| {
                if let Ok(record) = serde_json::from_slice(&self.secrets.redact_bytes(line)) {
                    each(&record);
                }
            });
            if let Err(error) = read {
                tracing::debug!("a transcript could not be read: {error}");
            }
        }
    }

    fn files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        let mut folders = Vec::new();
        let mut seen = 0;
        if fs::symlink_metadata(&self.folder).is_ok_and(|found| found.is_dir()) {
            folders.push(self.folder.clone());
        }
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .take(MOST_ENTRIES - seen)
            {
                seen += 1;
                let path = entry.path();
                match entry.file_type() {
                    Ok(kind) if kind.is_dir() => folders.push(path),
                    Ok(kind)
                        if kind.is_file() && path.extension().is_some_and(|it| it == "jsonl") =>
                    {
                        files.push(path)
                    }
                    _ => {}
                }
            }
        }
        files
    }
}

fn read_on(
    path: &Path,
    offset: &mut u64,
    allowance: &mut u64,
    mut each: impl FnMut(&[u8]),
) -> io::Result<()> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    file.seek(SeekFrom::Start(*offset))?;
    let mut reader = BufReader::new(file);
    let mut line = Vec::new();
    while *allowance > 0 {
        line.clear();
        let length = (&mut reader)
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)? as u64;
        if length < LONGEST_LINE && !line.ends_with(b"\n") {
            break;
        }
        *offset += length;
        *allowance = allowance.saturating_sub(length);
        each(&line);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(transcripts: &mut Transcripts) -> Vec<u64> {
        let mut found = Vec::new();
        transcripts.poll(|record| found.extend(record["n"].as_u64()));
        found
    }

    #[test]
    fn a_record_is_read_once_and_only_when_it_is_complete() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("a.jsonl");
        let mut transcripts = Transcripts::under(folder.path().into(), Secrets::default());
        fs::write(&file, "{\"n\":1}\n{\"n\"").unwrap();
        assert_eq!(numbers(&mut transcripts), [1]);
        fs::write(&file, "{\"n\":1}\n{\"n\":2}\n").unwrap();
        assert_eq!(numbers(&mut transcripts), [2]);
    }

    #[test]
    fn a_huge_line_and_a_link_are_passed_over() {
        let folder = tempfile::tempdir().unwrap();
        let huge = "x".repeat(3 << 20);
        fs::write(
            folder.path().join("a.jsonl"),
            format!("{{\"n\":1,\"text\":\"{huge}\"}}\n{{\"n\":2}}\n"),
        )
        .unwrap();
        fs::write(folder.path().join("private"), "{\"n\":3}\n").unwrap();
        std::os::unix::fs::symlink("private", folder.path().join("b.jsonl")).unwrap();
        assert_eq!(
            numbers(&mut Transcripts::under(
                folder.path().into(),
                Secrets::default()
            )),
            [2]
        );
    }
}
