//! A refactor answers as the seed does: the suite's calls into the changed files, and calls near them, are made on
//! both trees.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use greenlit_core::fitted::Finding;
use greenlit_core::record::{Defence, StageRecord};
use greenlit_core::text;
use greenlit_ecosystem::entry::{Instrument, Site, Splice};
use greenlit_ecosystem::syntax::{Node, Source};
use greenlit_fs::blocking;
use greenlit_git::Workspace;

use super::change::Change;
use super::inquiry::{Inquiry, Variant};
use super::probes::{Call, with_probes};
use super::{Outcome, finding, quote};
use crate::alone::Selection;
use crate::stage::Ran;
use crate::{Result, impact};

const MOST_FUNCTIONS: usize = 300;

type Place<'a> = (&'a Source, Node<'a>);
type Planted = Vec<(PathBuf, String)>;
/// By function and call. One that was answered in several ways says nothing.
type Answers = BTreeMap<(usize, String), Option<[String; 2]>>;

/// A function that both trees have.
struct Pair<'a> {
    name: String,
    /// On the seed, and in the candidate.
    places: [Place<'a>; 2],
    has_changed: bool,
}

/// One that has moved to another file is known by its name. A function whose text is as it was can call one that is
/// not, or use a constant that has changed.
fn pairs(change: &Change) -> Vec<Pair<'_>> {
    let mut before: BTreeMap<String, Vec<Place<'_>>> = BTreeMap::new();
    for source in change.old_sources() {
        for (name, node) in source.functions() {
            before.entry(name).or_default().push((source, node));
        }
    }
    let mut pairs = Vec::new();
    for source in change.files.iter().map(|file| &file.new) {
        // Of several with one name, the last is the one that is called.
        for (name, node) in source.functions().into_iter().rev() {
            let Some(known) = before.get_mut(&name) else {
                continue;
            };
            let at = known.iter().rposition(|(old, _)| old.path == source.path);
            let Some((then, old)) = at
                .or((known.len() == 1).then_some(0))
                .map(|at| known.remove(at))
            else {
                continue;
            };
            let has_changed = then.own_tokens(old) != source.own_tokens(node);
            pairs.push(Pair {
                name,
                places: [(then, old), (source, node)],
                has_changed,
            });
        }
    }
    pairs.sort_by_key(|pair| !pair.has_changed);
    pairs.truncate(MOST_FUNCTIONS);
    pairs
}

/// The files to lay over the seed, and over the candidate.
fn plant(change: &Change, kit: &Path) -> [Planted; 2] {
    let pairs = pairs(change);
    [0, 1].map(|side| {
        let mut planted = BTreeMap::new();
        let mut rewritten: BTreeMap<&Path, (&Source, Vec<Splice>)> = BTreeMap::new();
        for (id, pair) in pairs.iter().enumerate() {
            let (source, function) = pair.places[side];
            let instrument = Instrument { id, source, kit };
            let site = Site {
                instrument,
                function,
                old: Some((source, function)),
            };
            if let Some(splices) = source.syntax.probes.watch.and_then(|watch| watch(&site)) {
                planted.extend((source.syntax.probes.companion)(&instrument));
                rewritten
                    .entry(&source.path)
                    .or_insert((source, Vec::new()))
                    .1
                    .extend(splices);
            }
        }
        planted.extend(
            rewritten
                .into_values()
                .map(|(source, splices)| with_probes(source, splices)),
        );
        planted.into_iter().collect()
    })
}

fn sorted(calls: Vec<Call>) -> Answers {
    let mut answers = Answers::new();
    for Call {
        id,
        call,
        answer,
        after,
        ..
    } in calls
    {
        let answer = Some([answer, after]);
        let known = answers.entry((id, call)).or_insert(answer.clone());
        *known = answer.filter(|answer| known.as_ref() == Some(answer));
    }
    answers
}

/// Also says in the record how much was compared.
pub async fn compare(
    inquiry: &mut Inquiry<'_>,
    workspace: &mut Workspace,
    whole: &Ran,
    record: &mut StageRecord,
) -> Result<Outcome> {
    if let Err(why) = inquiry.is_safe_to_replay() {
        return Ok(Err(why));
    }
    let change = inquiry.change.clone();
    let kit = workspace.gate_folder();
    let planted = blocking(move || plant(&change, &kit)).await;
    if planted.iter().any(Vec::is_empty) {
        return Ok(Err("the changed files have no function that was there before, in a language that is replayed".into()));
    }
    let reaching = impact::tests_reaching(inquiry.trial, workspace, &whole.census).await?;
    let only = reaching
        .and_then(|tests| Selection::exactly(&tests))
        .unwrap_or_default()
        .names;
    let probing = inquiry.probing(true);
    let mut answers = Vec::new();
    for is_on_the_seed in [false, true, true] {
        let planted = &planted[usize::from(!is_on_the_seed)];
        let variant = Variant {
            planted,
            only: &only,
            probing,
            is_on_the_seed,
            defence: Defence::Replay,
        };
        answers.push(sorted(
            inquiry
                .run(workspace, whole, variant)
                .await?
                .probed
                .answered,
        ));
        // The seed is asked again only to tell a difference from what varies by itself.
        if let [new, old] = &answers[..]
            && shared(new, &[old]).all(|(_, new, old)| new == old)
        {
            break;
        }
    }
    let pairs = pairs(&inquiry.change);
    let olds: Vec<&Answers> = answers[1..].iter().collect();
    let mut calls: Vec<_> = shared(&answers[0], &olds)
        .filter(|((id, _), ..)| *id < pairs.len())
        .collect();
    if calls.is_empty() {
        return Ok(Err(
            "no call into the changed files could be made on both trees".into(),
        ));
    }
    let compared: BTreeSet<usize> = calls.iter().map(|((id, _), ..)| *id).collect();
    let changed = pairs
        .iter()
        .enumerate()
        .filter(|(id, pair)| pair.has_changed && !compared.contains(id));
    let missed: Vec<PathBuf> = changed.map(|(_, pair)| pair.name.clone().into()).collect();
    record.summary += &format!(
        "; {} of {} replayed on both trees",
        text::count(calls.len(), "call"),
        text::count(compared.len(), "function")
    );
    record
        .summary
        .extend(text::some_paths(&missed).map(|names| format!(", and none of {names}")));
    calls.retain(|(_, new, old)| new != old);
    calls.sort_by_key(|((id, call), ..)| (*id, call.len()));
    calls.dedup_by_key(|((id, _), ..)| *id);
    let differences = calls.into_iter().map(|((id, call), new, old)| {
        let Pair {
            name,
            places: [_, (source, node)],
            ..
        } = &pairs[*id];
        let call = quote(&format!("{name}({call})"));
        let what = match old[0] == new[0] {
            false => format!(
                "{call} gave {}, and now gives {}",
                quote(&old[0]),
                quote(&new[0])
            ),
            true => format!(
                "{call} left its arguments as {}, and now as {}",
                quote(&old[1]),
                quote(&new[1])
            ),
        };
        finding(Defence::Replay, source, *node, what)
    });
    Ok(Ok(differences.collect()))
}

/// Each call that the candidate has one answer for and each run on the seed the same one, with those two.
fn shared<'a>(
    new: &'a Answers,
    olds: &[&'a Answers],
) -> impl Iterator<Item = (&'a (usize, String), &'a [String; 2], &'a [String; 2])> {
    new.iter().filter_map(|(call, answer)| {
        let old = olds[0].get(call)?.as_ref()?;
        let is_steady = olds
            .iter()
            .all(|other| other.get(call).and_then(Option::as_ref) == Some(old));
        is_steady.then_some((call, answer.as_ref()?, old))
    })
}

/// For a job that is about documents: each source in which more than the comments has changed.
pub fn changes_to_code(change: &Change) -> Vec<Finding> {
    let what = || "its code changes, and the job is about documents".to_owned();
    let differs = |old: Option<&Source>, new: &Source| {
        let lines = |source: &Source| -> Vec<String> {
            let code = source.code();
            code.lines()
                .map(|line| line.trim_end().to_owned())
                .filter(|line| !line.is_empty())
                .collect()
        };
        old.map(lines).unwrap_or_default() != lines(new)
    };
    let changed = change
        .files
        .iter()
        .filter(|file| differs(file.old.as_ref(), &file.new));
    let changed = changed.map(|file| finding(Defence::Replay, &file.new, file.new.root(), what()));
    let others = change
        .deleted
        .iter()
        .map(|source| &source.path)
        .chain(&change.unread);
    let others = others.map(|path| {
        Finding::of_the_whole(Defence::Replay, format!("{}: {}", path.display(), what()))
    });
    changed.chain(others).collect()
}
