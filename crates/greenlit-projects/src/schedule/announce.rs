//! The digest of a pass: one for each job that has news, whatever the number of its repositories.

use std::collections::BTreeMap;

use greenlit_core::job::Job;
use greenlit_core::text;
use greenlit_error::Result;
use greenlit_notify::{Digest, Kind};
use greenlit_runs::digests;
use greenlit_runs::digests::blank;
use greenlit_store::routines::Routine;
use greenlit_store::{Profile, Store};
use jiff::Timestamp;

use super::visit::{End, Visit};

/// Queues them, if there is a channel.
pub fn announce(
    profile: &Profile,
    store: &Store,
    visits: &[(Routine, Visit)],
    at: Timestamp,
) -> Result<()> {
    let mut by_job: BTreeMap<&str, (&Job, Vec<&Visit>)> = BTreeMap::new();
    for (routine, visit) in visits {
        by_job
            .entry(&visit.job)
            .or_insert((&routine.job, Vec::new()))
            .1
            .push(visit);
    }
    for (job, visits) in by_job.into_values() {
        if let Some(digest) = digest_of(job, &visits, at)
            && !digests::channels(&profile.home)?.is_empty()
        {
            store.together(|| digests::enqueue(profile, store, digest, job))?;
        }
    }
    Ok(())
}

fn digest_of(job: &Job, visits: &[&Visit], at: Timestamp) -> Option<Digest> {
    let lines = |is_it: &dyn Fn(&Visit) -> bool| -> Vec<String> {
        visits
            .iter()
            .filter(|visit| is_it(visit))
            .map(|visit| format!("{}: {}", visit.repo, visit.what))
            .collect()
    };
    let proposed = lines(&|visit| visit.end == End::Proposed);
    let amiss = lines(&|visit| matches!(visit.end, End::Held | End::Failed | End::Skipped));
    if proposed.is_empty() && amiss.is_empty() {
        return None;
    }
    let paused = visits
        .iter()
        .filter(|visit| visit.is_paused)
        .map(|visit| &*visit.repo)
        .collect::<Vec<_>>();
    let spend = visits
        .iter()
        .filter_map(|visit| visit.cost)
        .fold(greenlit_core::money::Spend::NOTHING, |sum, cost| {
            sum + cost.into()
        });
    let sum = format!(
        "Of {}: {} proposed, {} amiss. Cost: {spend}.",
        text::count(visits.len(), "run"),
        proposed.len(),
        amiss.len()
    );
    Some(Digest {
        version: 1,
        what_landed: proposed,
        evidence: [sum].into_iter().chain(amiss).collect(),
        what_halted: if paused.is_empty() {
            String::new()
        } else {
            format!("The job has paused itself in {}.", paused.join(", "))
        },
        next_step: if paused.is_empty() {
            "greenlit inbox".into()
        } else {
            format!("Mend it, and then: greenlit job resume {}", job.name)
        },
        how_to_stop: format!("greenlit job pause {}", job.name),
        ..blank(
            format!("job-{}-{}", job.name, at.as_millisecond()),
            Kind::Schedule,
            job.name.as_str(),
            &text::one_line(&job.goal, 200),
        )
    })
}
