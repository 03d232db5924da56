//! How a fleet stands, from what its owner has written down. Asking needs neither the owner nor
//! Temporal.

use std::collections::BTreeMap;

use greenlit_core::ids::{Labels, MachineName, RunId};
use greenlit_error::Result;
use greenlit_store::{Home, Owner, json_file};
use greenlit_trust::machines;
use greenlit_trust::machines::Key;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::orders;
use crate::orders::WorkOrder;

/// A machine's word that it is there, as the owner heard it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Seen {
    pub key: Key,
    pub labels: Labels,
    pub slots: u16,
    pub at: Timestamp,
    /// It is away if it has said nothing more by then.
    pub until: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Presence {
    Working,
    Idle,
    Away,
    NeverSeen,
    Untrusted,
}

#[derive(Serialize)]
pub struct Machine {
    pub name: Option<MachineName>,
    pub key: Key,
    pub status: Presence,
    pub labels: Labels,
    pub slots: u16,
    pub seen: Option<Timestamp>,
    pub runs: Vec<RunId>,
    /// How many questions to the gate it has.
    pub gates: usize,
}

/// What waits for a machine with these labels.
#[derive(Serialize)]
pub struct Backlog {
    pub labels: Labels,
    pub runs: Vec<RunId>,
    pub gates: usize,
    pub since: Timestamp,
    /// Of the machines that are there.
    pub slots: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub is_served: bool,
    pub machines: Vec<Machine>,
    pub backlog: Vec<Backlog>,
}

impl Machine {
    fn is_there(&self) -> bool {
        matches!(self.status, Presence::Working | Presence::Idle)
    }
}

pub fn seen(home: &Home) -> Result<Vec<Seen>> {
    json_file::load(home.fleet().join("seen.json"))
}

pub fn set_seen(home: &Home, seen: &[Seen]) -> Result<()> {
    json_file::store(&home.fleet().join("seen.json"), seen)
}

pub(crate) fn has_a_machine_for(home: &Home, labels: &Labels) -> bool {
    machines(home).is_ok_and(|all| {
        all.iter()
            .any(|machine| machine.is_there() && machine.labels == *labels)
    })
}

/// One that runs several processes, each with its own labels, is there once for each.
fn machines(home: &Home) -> Result<Vec<Machine>> {
    let names: BTreeMap<Key, MachineName> = machines::trusted_machines(home)?
        .into_iter()
        .map(|(name, key)| (key, name))
        .collect();
    let machine = |key: &Key, status| {
        let name = names.get(key).cloned();
        let labels = Labels::new();
        Machine {
            name,
            key: key.clone(),
            status,
            labels,
            slots: 0,
            seen: None,
            runs: Vec::new(),
            gates: 0,
        }
    };
    let now = Timestamp::now();
    let seen = seen(home)?;
    let heard = seen
        .iter()
        .filter(|seen| seen.until > now || names.contains_key(&seen.key))
        .map(|seen| {
            let status = match (names.contains_key(&seen.key), seen.until > now) {
                (false, _) => Presence::Untrusted,
                (true, true) => Presence::Idle,
                (true, false) => Presence::Away,
            };
            Machine {
                labels: seen.labels.clone(),
                slots: seen.slots,
                seen: Some(seen.at),
                ..machine(&seen.key, status)
            }
        });
    let keys: std::collections::BTreeSet<&Key> = seen.iter().map(|seen| &seen.key).collect();
    let unheard = names
        .keys()
        .filter(|key| !keys.contains(key))
        .map(|key| machine(key, Presence::NeverSeen));
    let mut machines: Vec<Machine> = heard.chain(unheard).collect();
    machines.sort_by_cached_key(|machine| (machine.name.is_none(), machine.name.clone()));
    Ok(machines)
}

pub fn read(owner: Owner<'_>) -> Result<Status> {
    let profile = owner.profile();
    let mut machines = machines(&profile.home)?;
    let mut backlog = BTreeMap::<Labels, Backlog>::new();
    let orders = orders::all(&profile.home)
        .into_iter()
        .filter_map(|id| Some((orders::read(&profile.home, &id).ok()??, id)));
    let mut orders: Vec<(WorkOrder, RunId)> = orders.collect();
    orders.sort_by_key(|(order, _)| order.given);
    for (
        WorkOrder {
            claim,
            labels,
            question,
            given,
            ..
        },
        id,
    ) in orders
    {
        let fit = machines
            .iter_mut()
            .filter(|machine| machine.is_there() && machine.labels == labels);
        let mut fit: Vec<_> = fit.collect();
        let key = claim.map(|claim| claim.key);
        let slots = fit.iter().map(|machine| usize::from(machine.slots)).sum();
        let (runs, gates) = match fit
            .iter_mut()
            .find(|machine| Some(&machine.key) == key.as_ref())
        {
            Some(machine) => {
                machine.status = Presence::Working;
                (&mut machine.runs, &mut machine.gates)
            }
            None => {
                let new = Backlog {
                    labels: labels.clone(),
                    runs: Vec::new(),
                    gates: 0,
                    since: given,
                    slots,
                };
                let waiting = backlog.entry(labels).or_insert(new);
                (&mut waiting.runs, &mut waiting.gates)
            }
        };
        if question.is_some() {
            *gates += 1
        } else {
            runs.push(id)
        }
    }
    Ok(Status {
        is_served: orders::has_a_fleet(&profile.home),
        machines,
        backlog: backlog.into_values().collect(),
    })
}
