//! The channels that a person has set, and the outbox of digests for them. A delivery is recorded
//! only once it has succeeded, so a crash can repeat one, with the same key, and cannot lose one.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use greenlit_core::calls::Call;
use greenlit_core::door::Verb;
use greenlit_core::ids::JobName;
use greenlit_core::job::Job;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Request;
use greenlit_core::secrets::Secrets;
use greenlit_core::state::RunState;
use greenlit_core::text::quoted;
use greenlit_core::{ids, secrets, text};
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_git::Repo;
use greenlit_notify::{Channel, Digest, Kind};
use greenlit_store::deliveries::{
    Delivery, add_digest, put, remove_deliveries, remove_delivery, retry_deliveries,
};
use greenlit_store::{Home, Owner, Profile, Run, Store, config, database, deliveries, json_file};
use jiff::Timestamp;

const MOST_CHANNELS: usize = 32;

pub type Channels = BTreeMap<String, Channel>;

pub fn blank(key: String, kind: Kind, id: &str, title: &str) -> Digest {
    let none = String::new;
    Digest {
        key,
        kind,
        project_id: id.into(),
        project_title: title.into(),
        round: None,
        round_title: none(),
        version: 0,
        what_landed: Vec::new(),
        evidence: Vec::new(),
        likely_cause: none(),
        next_step: none(),
        how_to_stop: none(),
        link: none(),
        what_halted: none(),
    }
}

/// The first thing that the door offers, as a command.
pub fn door_command(run: &Run) -> Option<String> {
    let verb = *run.verbs().first()?;
    let words = match verb {
        Verb::Rerun | Verb::Reject => " -m TEXT",
        Verb::Accept if run.state.request.job.issue.is_some() || run.state.request.scheduled => {
            " --pr"
        }
        _ => "",
    };
    Some(format!("greenlit {verb} {}{words}", run.id()))
}

pub fn channels(home: &Home) -> Result<Channels> {
    json_file::load(home.channels())
}

/// `None` takes the channel out.
pub fn set_channel(owner: Owner<'_>, name: &str, channel: Option<Channel>) -> Result<Channels> {
    let profile = owner.profile();
    let name: JobName = name
        .to_lowercase()
        .parse()
        .map_err(|bad: ids::BadId| Error::refused(bad.to_string(), "choose another name"))?;
    let _turn = files::lock_blocking(&profile.home.config().with_extension("lock"))?;
    let mut channels = channels(&profile.home)?;
    let name = name.to_string();
    match (channel, channels.remove(&name)) {
        (None, None) => {
            return Err(Error::refused(
                format!("there is no channel `{name}`"),
                "`greenlit channel` lists them",
            ));
        }
        (None, Some(_)) => {}
        (Some(_), _) if channels.len() >= MOST_CHANNELS => {
            return Err(Error::refused("there can be 32 channels", "remove one"));
        }
        (Some(channel), _) => {
            channel
                .check()
                .map_err(|why| Error::refused(why, "see `greenlit channel add --help`"))?;
            channels.insert(name, channel);
        }
    }
    json_file::store(&profile.home.channels(), &channels).map(|()| channels)
}

/// Sends a digest that says only that it is a test, and gives why each channel did not take it.
pub async fn test_channels(
    owner: Owner<'_>,
    only: Option<&str>,
) -> Result<Vec<(String, Option<String>)>> {
    let profile = owner.profile();
    let mut channels = channels(&profile.home)?;
    let route = config::read(&profile.home)?.route(&profile.variables)?;
    channels.retain(|name, _| only.is_none_or(|only| only.eq_ignore_ascii_case(name)));
    if channels.is_empty() {
        return Err(Error::refused(
            "there is no such channel",
            "add one: greenlit channel add --help",
        ));
    }
    let key = format!(
        "test-{}",
        ids::Digest::of(greenlit_fs::random::<16>()?).short()
    );
    let digest = Digest {
        next_step: "Nothing. This channel works.".into(),
        ..blank(key, Kind::Test, "greenlit", "A test")
    };
    let send = async |(name, channel): (String, Channel)| {
        (
            name,
            channel
                .deliver(&digest, &route, &profile.variables)
                .await
                .err()
                .map(|failed| failed.why),
        )
    };
    Ok(futures::future::join_all(channels.into_iter().map(send)).await)
}

/// Inside the caller's transaction. Gives the digest as it will be sent, unless its event has one
/// already.
pub fn enqueue(
    profile: &Profile,
    store: &Store,
    digest: Digest,
    job: &Job,
) -> Result<Option<Digest>> {
    let channels = channels(&profile.home)?;
    let named = job
        .variables()
        .filter_map(|name| Some(secrets::in_variable(name, profile.variables.get(name)?)))
        .flatten();
    let logins = config::read(&profile.home)?
        .logins
        .into_iter()
        .map(|login| login.secret);
    let digest = digest.tidied(
        &Secrets::default().with(
            channels
                .values()
                .flat_map(Channel::secrets)
                .chain(named)
                .chain(logins),
        ),
    );
    if !add_digest(store, &digest)? {
        return Ok(None);
    }
    channels.into_keys().try_for_each(|channel| {
        put(
            store,
            &Delivery {
                channel,
                digest: digest.clone(),
                failure: None,
                retry: None,
            },
        )
    })?;
    Ok(Some(digest))
}

/// Queues the digest of a run that has reached its door, if there is a channel for it.
pub fn announce(profile: &Profile, repo: &Repo, state: &RunState) -> Result<()> {
    let run = Run::of(state.clone(), false);
    let (Some((outcome, reason)), Some(command)) = (&state.ended, door_command(&run)) else {
        return Ok(());
    };
    if *outcome == Outcome::AlreadyGreen
        || state.request.scheduled
        || channels(&profile.home)?.is_empty()
    {
        return Ok(());
    }
    let id = run.id();
    let job = &state.request.job;
    let place = format!("cd {} &&", quoted(repo.root()));
    let stages = state
        .judgement()
        .into_iter()
        .flat_map(|judgement| &judgement.stages)
        .map(|stage| format!("{}: {}", stage.name, stage.summary));
    let changed = run
        .work()
        .filter(|_| *outcome == Outcome::Green)
        .map(|work| work.changes.lines(20, |change| change.path.clone()));
    let digest = Digest {
        version: 1,
        what_landed: changed.unwrap_or_default(),
        evidence: [format!(
            "Run {id} ended {outcome}. Cost: {}.",
            state.spend()
        )]
        .into_iter()
        .chain(stages)
        .collect(),
        likely_cause: if *outcome == Outcome::Green {
            String::new()
        } else {
            reason.clone()
        },
        next_step: format!("`greenlit show {id} --diff` shows it.\n{place} {command}"),
        how_to_stop: format!("{place} greenlit reject {id} -m REASON"),
        what_halted: if outcome.exit_code() == 0 {
            String::new()
        } else {
            format!("Run {id}: {outcome}.")
        },
        ..blank(
            format!("run-{id}-{}", state.elapsed.as_millis()),
            Kind::Door,
            job.name.as_str(),
            &text::one_line(&job.goal, 200),
        )
    };
    let store = Store::open(profile.home.tasks(), repo.id())?;
    store
        .together(|| enqueue(profile, &store, digest, job))
        .map(drop)
}

pub(crate) async fn announce_call(
    profile: &Profile,
    repo: &Repo,
    request: &Request,
    call: &Call,
) -> Result<()> {
    if channels(&profile.home)?.is_empty() {
        return Ok(());
    }
    let id = &request.run;
    let job = &request.job;
    let number = call.number;
    let digest = Digest {
        version: 1,
        evidence: vec![format!("Run {id} wants to call {}", call.title())],
        next_step: format!(
            "`greenlit show {id}` has the whole call.\ngreenlit allow {id} {number}"
        ),
        how_to_stop: format!("greenlit deny {id} {number}"),
        ..blank(
            format!("run-{id}-call-{number}"),
            Kind::Call,
            job.name.as_str(),
            &text::one_line(&job.goal, 200),
        )
    };
    Store::open(profile.home.tasks(), repo.id())
        .and_then(|store| store.together(|| enqueue(profile, &store, digest, job)))?;
    deliver(profile).await.map(drop)
}

/// Empties the outbox, each channel in its own order, and gives what has failed for the first time, or for good.
pub async fn deliver(profile: &Profile) -> Result<Vec<Delivery>> {
    let is_due = |delivery: &Delivery| delivery.is_due(Timestamp::now());
    let (true, Some(store)) = (
        deliveries::all(&profile.home)?.iter().any(is_due),
        database::shared(&profile.home)?,
    ) else {
        return Ok(Vec::new());
    };
    let _turn = files::lock(&profile.home.tasks().with_extension("outbox.lock")).await?;
    let channels = channels(&profile.home)?;
    let route = config::read(&profile.home)?.route(&profile.variables)?;
    let mut queues = BTreeMap::<_, Vec<_>>::new();
    deliveries::all(&profile.home)?
        .into_iter()
        .filter(is_due)
        .for_each(|due| queues.entry(due.channel.clone()).or_default().push(due));
    let empty = async |(name, queue): (String, Vec<Delivery>)| {
        let mut failed = Vec::new();
        for mut delivery in queue {
            let sent = match channels.get(&name) {
                Some(channel) => channel
                    .deliver(&delivery.digest, &route, &profile.variables)
                    .await
                    .map_err(|failed| (failed.why, failed.wait)),
                None => Err(("the channel has been removed".into(), None)),
            };
            let Err((why, wait)) = sent else {
                remove_delivery(&store, &delivery)?;
                continue;
            };
            let is_first = delivery.failure.is_none();
            delivery.fail(why, wait, Timestamp::now());
            put(&store, &delivery)?;
            failed.extend((is_first || delivery.retry.is_none()).then_some(delivery));
        }
        Ok::<_, Error>(failed)
    };
    Ok(try_join_all(queues.into_iter().map(empty))
        .await?
        .into_iter()
        .flatten()
        .collect())
}

/// Goes on until no digest waits for another try. One process at a time does.
pub async fn keep_delivering(profile: &Profile) -> Result<()> {
    let Some(_turn) = files::try_lock(&profile.home.tasks().with_extension("retry.lock"))? else {
        return Ok(());
    };
    while deliveries::all(&profile.home)?
        .iter()
        .any(|delivery| delivery.retry.is_some())
    {
        tokio::time::sleep(std::time::Duration::from_secs(5)).await;
        deliver(profile).await?;
    }
    Ok(())
}

/// Tries again all that has failed.
pub async fn deliver_again(owner: Owner<'_>) -> Result<Vec<Delivery>> {
    let profile = owner.profile();
    if let Some(store) = database::shared(&profile.home)? {
        retry_deliveries(&store)?;
    }
    deliver(profile).await
}

pub fn dismiss(owner: Owner<'_>, key: &str) -> Result<()> {
    let profile = owner.profile();
    match database::shared(&profile.home)?
        .map(|store| remove_deliveries(&store, key))
        .transpose()?
    {
        Some(1..) => Ok(()),
        _ => Err(Error::refused(
            format!("no digest `{key}` waits to be delivered"),
            "`greenlit inbox` lists them",
        )),
    }
}
