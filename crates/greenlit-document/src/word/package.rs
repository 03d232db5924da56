//! The zip file around a Word document.

use std::io::{Cursor, Read, Write};

use zip::result::ZipResult;
use zip::write::SimpleFileOptions;
use zip::{DateTime, System, ZipArchive, ZipWriter};

use super::MAX_UNPACKED;
use super::xml::{self, damaged};
use crate::Error;

/// Starts both an old .doc and an encrypted .docx.
const COMPOUND_FILE: &[u8] = b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1";

pub struct Package<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    budget: usize,
}

pub struct Relation {
    pub id: String,
    /// The last word of its type, such as `header`.
    pub kind: String,
    pub part: String,
}

impl<'a> Package<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, Error> {
        if bytes.starts_with(COMPOUND_FILE) {
            let stream: Vec<u8> = "EncryptedPackage"
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect();
            let encrypted = bytes.windows(stream.len()).any(|window| window == stream);
            return Err(if encrypted {
                Error::Encrypted
            } else {
                Error::OldWord
            });
        }
        let zip = ZipArchive::new(Cursor::new(bytes)).map_err(|_| Error::NotWord)?;
        Ok(Package {
            zip,
            budget: MAX_UNPACKED,
        })
    }

    pub fn read(&mut self, part: &str) -> Result<String, Error> {
        let index = self
            .zip
            .index_for_name(part)
            .ok_or_else(|| damaged(part, "it is missing"))?;
        if self
            .zip
            .by_index_raw(index)
            .is_ok_and(|file| file.encrypted())
        {
            return Err(Error::Encrypted);
        }
        let file = self
            .zip
            .by_index(index)
            .map_err(|error| damaged(part, error))?;
        let mut bytes = Vec::new();
        // The size that the zip states may be a lie.
        file.take(self.budget as u64 + 1)
            .read_to_end(&mut bytes)
            .map_err(|error| damaged(part, error))?;
        self.budget = self
            .budget
            .checked_sub(bytes.len())
            .ok_or(Error::UnpacksTooLarge)?;
        let text = String::from_utf8(bytes).map_err(|_| damaged(part, "it is not UTF-8"))?;
        Ok(text.trim_start_matches('\u{FEFF}').into())
    }

    /// The parts that `part` refers to. The package itself has the empty name.
    pub fn relations(&mut self, part: &str) -> Result<Vec<Relation>, Error> {
        let (folder, file) = part.split_at(part.rfind('/').map_or(0, |slash| slash + 1));
        let name = format!("{folder}_rels/{file}.rels");
        if self.zip.index_for_name(&name).is_none() {
            return Ok(Vec::new());
        }
        let source = self.read(&name)?;
        let relations = xml::parse(&name, &source)?
            .children
            .into_iter()
            .filter_map(|element| {
                let kind = element.attribute("Type")?.rsplit('/').next()?.into();
                Some(Relation {
                    id: element.attribute("Id")?,
                    kind,
                    part: resolve(folder, &element.attribute("Target")?),
                })
            });
        Ok(relations.collect())
    }

    /// The same zip with new contents for the named parts.
    pub fn with(mut self, changed: &[(&str, String)]) -> ZipResult<Vec<u8>> {
        let options = SimpleFileOptions::default()
            .last_modified_time(DateTime::DEFAULT)
            .system(System::Dos);
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        for index in 0..self.zip.len() {
            let file = self.zip.by_index_raw(index)?;
            match changed
                .iter()
                .find(|(name, _)| name.as_bytes() == file.name_raw())
            {
                Some((name, xml)) => {
                    writer.start_file(name, options)?;
                    writer.write_all(xml.as_bytes())?;
                }
                None => writer.raw_copy_file(file)?,
            }
        }
        Ok(writer.finish()?.into_inner())
    }
}

fn resolve(folder: &str, target: &str) -> String {
    let base = if target.starts_with('/') { "" } else { folder };
    let mut path = Vec::new();
    for step in base.split('/').chain(target.split('/')) {
        match step {
            "" | "." => {}
            ".." => drop(path.pop()),
            _ => path.push(step),
        }
    }
    path.join("/")
}
