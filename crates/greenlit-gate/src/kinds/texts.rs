//! `facts` and `rubric`: the kinds that read a document's text. They read it from the tree, and run
//! nothing.

use std::path::Path;

use greenlit_core::event::Step;
use greenlit_core::job::rubric::Rubric;
use greenlit_core::job::{Facts, Job, Kind, Stage};
use greenlit_core::record::{Judgement, Mark, StageRecord, StageStatus};
use greenlit_core::text;
use greenlit_document::Format;
use greenlit_fs::blocking;
use greenlit_git::Workspace;
use serde::{Deserialize, Serialize};

use crate::baseline::not_run;
use crate::cache;
use crate::grade::{Grade, Red};
use crate::rubric::{self, Graded, Judge};
use crate::{Cache, Gate, Result, Tree};

const FACTS_SHOWN: usize = 24;

/// Whatever its version, it is believed no further than the rules bear it out.
#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    marks: Vec<Mark>,
}

/// Where a rubric's quotes come from.
#[derive(Clone, Copy)]
pub enum Reading<'a> {
    Ask(&'a dyn Judge),
    /// From a receipt. No model is called.
    Recorded(&'a Judgement),
}

/// The inner error is the rest of a sentence about the file.
async fn text_of(
    workspace: &Workspace,
    tree: &Tree,
    path: &str,
) -> Result<std::result::Result<String, String>> {
    Ok(
        match workspace.read_one(&tree.files, Path::new(path)).await? {
            Some(bytes) => {
                let format = Format::of(path);
                blocking(move || greenlit_document::text(format, &bytes))
                    .await
                    .map_err(|why| format!("{path} cannot be read: {why}"))
            }
            None => Err(format!("{path} does not exist, or is not a plain file")),
        },
    )
}

/// Why a stage has nothing to compare with.
pub async fn fault(
    stage: &Stage,
    workspace: &Workspace,
    baseline: &Tree,
) -> Result<Option<String>> {
    let Kind::Facts(Facts { path, sources, .. }) = &stage.kind else {
        return Ok(None);
    };
    // A document may be written anew from its sources.
    let original = Some(path)
        .filter(|path| sources.is_empty() || baseline.files.contains_key(Path::new(path)));
    for path in sources.iter().chain(original) {
        if let Err(why) = text_of(workspace, baseline, path).await? {
            return Ok(Some(format!("has no original: {why}")));
        }
    }
    Ok(None)
}

/// What is flagged goes into the record's evidence, even where the stage is green.
pub async fn facts(
    facts: &Facts,
    workspace: &Workspace,
    (baseline, tree): (&Tree, &Tree),
    record: &mut StageRecord,
) -> Result<Grade> {
    let text = match text_of(workspace, tree, &facts.path).await? {
        Ok(text) => text,
        Err(why) => return Ok(Err(Red::plain(why, Vec::new()))),
    };
    let mut originals = Vec::new();
    for path in facts.sources.iter().chain([&facts.path]) {
        originals.extend(text_of(workspace, baseline, path).await?);
    }
    let new = greenlit_document::new_facts(
        &originals.iter().map(String::as_str).collect::<Vec<_>>(),
        &text,
    );
    if new.is_empty() {
        return Ok(Ok("no name, date or number is new".into()));
    }
    let line = |fact: &greenlit_document::Fact| {
        format!(
            "NEW {} on line {}: {}",
            fact.kind,
            fact.line,
            text::one_line(&fact.text, 200)
        )
    };
    let mut lines: Vec<String> = new.iter().take(FACTS_SHOWN).map(line).collect();
    lines
        .extend((new.len() > FACTS_SHOWN).then(|| format!("and {} more", new.len() - FACTS_SHOWN)));
    let summary = format!(
        "has {} that the original lacks",
        text::count(new.len(), "fact")
    );
    if facts.strict {
        return Ok(Err(Red::plain(summary, lines)));
    }
    record.evidence = lines.join("\n") + "\n";
    Ok(Ok(summary + "; check that each is true"))
}

/// The half of a rubric that needs no judge. A green from here is never a stage's last word.
pub async fn screen(
    rubric: &Rubric,
    workspace: &Workspace,
    (baseline, tree): (&Tree, &Tree),
    record: &mut StageRecord,
) -> Result<Grade> {
    let is_untouched;
    let screened = match text_of(workspace, tree, &rubric.path).await? {
        Ok(text) => {
            let original = text_of(workspace, baseline, &rubric.path)
                .await?
                .unwrap_or_default();
            is_untouched = text.split_whitespace().eq(original.split_whitespace());
            rubric::screen(rubric, &text, &original)
        }
        Err(why) => return Ok(Err(Red::plain(why, Vec::new()))),
    };
    let untouched = || {
        Red::plain(
            format!("the text of {} has not changed", rubric.path),
            Vec::new(),
        )
    };
    let red = screened
        .red()
        .or_else(|| (is_untouched && tree.id != baseline.id).then(untouched));
    record.criteria = screened.marks;
    Ok(red.map_or(Ok(String::new()), Err))
}

/// Gets the quotes for a job's rubrics, and grades by them.
pub struct RubricReader<'a> {
    job: &'a Job,
    reading: Reading<'a>,
    cache: Option<&'a Cache>,
    on_step: &'a (dyn Fn(Step) + Send + Sync),
    label: &'a str,
}

impl<'a> RubricReader<'a> {
    /// `label` starts the names of the logs.
    pub fn of(gate: &'a Gate<'_>, label: &'a str) -> Self {
        Self {
            job: gate.job,
            reading: gate.reading,
            cache: gate.cache.as_ref(),
            on_step: gate.on_step,
            label,
        }
    }

    /// Has the judge read for each rubric in turn, but only where nothing else is against the tree.
    pub async fn read_all(
        &self,
        workspace: &Workspace,
        tree: &Tree,
        records: &mut [StageRecord],
    ) -> Result<()> {
        for (index, rubric) in self.job.rubrics() {
            let stage = &self.job.close[index];
            if records[index].status != StageStatus::Green {
                continue;
            } else if let Some(red) = records
                .iter()
                .find(|record| record.status != StageStatus::Green)
            {
                let first = records
                    .iter()
                    .find(|record| record.status == StageStatus::Red)
                    .unwrap_or(red);
                records[index] = not_run(stage, &first.name);
                continue;
            }
            let started = std::time::Instant::now();
            let text = text_of(workspace, tree, &rubric.path).await?;
            let (graded, cached) = self
                .read_rubric(index, rubric, &text.unwrap_or_default())
                .await?;
            let record = &mut records[index];
            record.summary = "meets every criterion".into();
            record.cached = cached;
            record.duration_ms = started.elapsed().as_millis() as u64;
            graded
                .red()
                .into_iter()
                .for_each(|red| red.mark(stage, record, None));
            record.criteria = graded.marks;
        }
        Ok(())
    }

    /// Quotes that passed are kept, so that the same text is neither paid for again nor graded
    /// another way.
    async fn read_rubric(
        &self,
        index: usize,
        rubric: &Rubric,
        text: &str,
    ) -> Result<(Graded, bool)> {
        let name = &self.job.close[index].name;
        let judge = match self.reading {
            Reading::Ask(judge) => judge,
            Reading::Recorded(judgement) => {
                let marks = judgement
                    .stages
                    .iter()
                    .find(|stage| stage.name == *name)
                    .map_or(&[][..], |stage| &stage.criteria);
                return Ok((rubric::reread(rubric, text, marks), false));
            }
        };
        let key = serde_json::json!([
            rubric::WORDING,
            judge.id(),
            self.job.document()["close"][index],
            text
        ]);
        let file = self.cache.map(|cache| cache.file(&key));
        let stored: Option<Stored> = match &file {
            Some(file) => cache::load(file.clone()).await,
            None => None,
        };
        if let Some(graded) = stored
            .map(|stored| rubric::reread(rubric, text, &stored.marks))
            .filter(Graded::passes)
        {
            return Ok((graded, true));
        }
        (self.on_step)(Step::Rubric {
            stage: name.clone(),
        });
        let graded = rubric::read(
            rubric,
            text,
            judge,
            &format!("{}-{}", self.label, index + 1),
        )
        .await?;
        if let Some(file) = file.filter(|_| graded.passes()) {
            cache::store(
                file,
                &Stored {
                    version: cache::VERSION,
                    marks: graded.marks.clone(),
                },
            )
            .await;
        }
        Ok((graded, false))
    }
}
