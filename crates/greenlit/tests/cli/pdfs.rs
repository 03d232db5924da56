//! A PDF among a job's documents.

use greenlit_testkit::World;
use serde_json::json;

use crate::{FIX, job, world};

/// A signed job with a PDF of one page, which draws `content` after `filters`.
fn with_pdf(filters: &str, content: &str) -> World {
    let font = "<</Subtype/Type1/BaseFont/Courier>>";
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>".into(),
        "<</Type/Pages/Kids[3 0 R]/Count 1>>".into(),
        format!(
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R/Resources<</Font<</F{font}>>>>>>"
        ),
        format!(
            "<</Filter[{filters}]/Length {}>>\nstream\n{content}\nendstream",
            content.len()
        ),
    ];
    let body: String = (1..)
        .zip(objects)
        .map(|(number, object)| format!("{number} 0 obj\n{object}\nendobj\n"))
        .collect();
    let world = world();
    world.commit(&[(
        "brief.pdf",
        &format!("%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF\n"),
    )]);
    world.sign_job(job(
        &format!("cat brief.pdf.txt; {FIX}"),
        json!({ "documents": ["brief.pdf"] }),
    ));
    world
}

#[test]
fn the_worker_is_given_its_words() {
    let glyphs: String = "The answer"
        .chars()
        .map(|letter| format!("({letter}) Tj 6 0 Td "))
        .collect();
    let world = with_pdf("", &format!("BT /F 10 Tf {glyphs} ET"));
    assert_eq!(
        world.log(&world.run().ends("green"), "attempt-1-worker.log"),
        "The answer\n"
    );
}

#[test]
fn one_that_unpacks_past_the_cap_is_refused_before_any_turn() {
    // Each layer makes 128 bytes of 2, so this comes to 384 MiB. The rest is the end mark of each
    // layer.
    let packed = "81".repeat(24) + "04020080808080>";
    let world = with_pdf(
        &format!("/ASCIIHexDecode{}", "/RunLengthDecode".repeat(4)),
        &packed,
    );
    let done = world
        .run()
        .says("brief.pdf cannot be read: reading it takes more than 256 MiB of memory");
    assert_eq!(done.ends("setup-red")["attempts"], 0);
}
