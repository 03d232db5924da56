//! The text of a PDF, with guards around a library that trusts its input.

use std::cell::Cell;
use std::panic::{self, UnwindSafe};
use std::sync::Once;

use pdf_extract::content::Content;
use pdf_extract::{Dictionary, Document, Object, PlainTextOutput};

use crate::Error;

const MAX_DEPTH: usize = 32;
const MAX_DRAWN_BYTES: usize = 64 << 20;
const LIGATURES: [(char, &str); 5] = [('ﬀ', "ff"), ('ﬁ', "fi"), ('ﬂ', "fl"), ('ﬃ', "ffi"), ('ﬄ', "ffl")];

pub fn text(bytes: &[u8]) -> Result<String, Error> {
    if !bytes.windows(5).take(1024).any(|window| window == b"%PDF-") {
        return Err(Error::NotPdf);
    }
    let mut raw = catch_quietly(|| extract(bytes))?;
    raw.retain(|c| c.is_whitespace() || !c.is_control());
    for (ligature, letters) in LIGATURES {
        raw = raw.replace(ligature, letters);
    }
    let lines = raw.lines().map(str::trim).filter(|line| !line.is_empty());
    let text: String = lines.flat_map(|line| [line, "\n"]).collect();
    if text.is_empty() { Err(Error::ScannedPdf) } else { Ok(text) }
}

fn extract(bytes: &[u8]) -> Result<String, Error> {
    let mut document = Document::load_mem(bytes).map_err(unreadable)?;
    if document.is_encrypted() {
        document.decrypt("").map_err(|_| Error::Encrypted)?;
    }
    // The library would run an image's pixels as drawing commands.
    for stream in document.objects.values_mut().filter_map(|object| object.as_stream_mut().ok()) {
        if stream.dict.get(b"Subtype").and_then(Object::as_name).is_ok_and(|name| name == b"Image") {
            stream.set_plain_content(Vec::new());
        }
    }
    let pages = document.get_pages();
    if pages.is_empty() {
        return Err(unreadable("it has no pages"));
    }
    let mut text = String::new();
    let mut budget = MAX_DRAWN_BYTES;
    for (number, id) in pages {
        let resources = resources(&document, document.get_dictionary(id).map_err(unreadable)?)?;
        check_forms(&document, &document.get_page_content(id).map_err(unreadable)?, resources, 0, &mut budget)?;
        pdf_extract::output_doc_page(&document, &mut PlainTextOutput::new(&mut text), number).map_err(unreadable)?;
        text.push('\n');
    }
    Ok(text)
}

fn child<'a>(document: &'a Document, parent: &'a Dictionary, key: &[u8]) -> Option<&'a Dictionary> {
    parent.get_deref(key, document).and_then(Object::as_dict).ok()
}

fn resources<'a>(document: &'a Document, page: &'a Dictionary) -> Result<Option<&'a Dictionary>, Error> {
    let mut lineage = std::iter::successors(Some(page), |node| child(document, node, b"Parent"));
    if lineage.clone().nth(MAX_DEPTH).is_some() {
        return Err(unreadable(format!("its pages are nested more than {MAX_DEPTH} deep")));
    }
    Ok(lineage.find_map(|node| child(document, node, b"Resources")))
}

/// The library follows forms without a limit, and a stack overflow cannot be caught.
fn check_forms(
    document: &Document,
    content: &[u8],
    resources: Option<&Dictionary>,
    depth: usize,
    budget: &mut usize,
) -> Result<(), Error> {
    if depth > MAX_DEPTH {
        return Err(unreadable(format!("its drawings are nested more than {MAX_DEPTH} deep")));
    }
    *budget = budget
        .checked_sub(content.len())
        .ok_or_else(|| unreadable(format!("its pages unpack to more than {} MiB", MAX_DRAWN_BYTES >> 20)))?;
    let Some(forms) = resources.and_then(|resources| child(document, resources, b"XObject")) else { return Ok(()) };
    for operation in Content::decode(content).map_err(unreadable)?.operations {
        if operation.operator == "Do"
            && let Some(Object::Name(name)) = operation.operands.first()
            && let Ok(form) = forms.get_deref(name, document).and_then(Object::as_stream)
        {
            let content = form.decompressed_content().unwrap_or_else(|_| form.content.clone());
            check_forms(
                document,
                &content,
                child(document, &form.dict, b"Resources").or(resources),
                depth + 1,
                budget,
            )?;
        }
    }
    Ok(())
}

fn unreadable(cause: impl ToString) -> Error {
    Error::UnreadablePdf { cause: cause.to_string().chars().take(200).filter(|c| !c.is_control()).collect() }
}

/// The panic hook belongs to the whole process, so it is wrapped once and stays silent only for this thread's call.
fn catch_quietly(work: impl FnOnce() -> Result<String, Error> + UnwindSafe) -> Result<String, Error> {
    thread_local!(static QUIET: Cell<bool> = const { Cell::new(false) });
    static WRAP: Once = Once::new();
    WRAP.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !QUIET.get() {
                previous(info);
            }
        }));
    });
    QUIET.set(true);
    let outcome = panic::catch_unwind(work);
    QUIET.set(false);
    outcome.unwrap_or_else(|_| Err(unreadable("it is damaged, or uses a font or feature that is not supported")))
}
